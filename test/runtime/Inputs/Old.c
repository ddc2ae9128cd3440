/*===- Old.c - A driver, an NCCL and an MPI with nothing but a version ----===*/

#include <stdio.h>

int cuDriverGetVersion(int *version) {
  *version = 11080;
  return 0;
}

/* NOLINTNEXTLINE(readability-identifier-naming) */
int MPI_Initialized(int *flag) {
  *flag = 1;
  return 0;
}

/* NOLINTNEXTLINE(readability-identifier-naming) */
int MPI_Get_library_version(char *text, int *length) {
  *length = sprintf(text, "Other MPI 1.0\nand a second line");
  return 0;
}

int ncclGetVersion(int *version) {
  *version = 2804;
  return 0;
}
