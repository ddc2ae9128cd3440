//===- Mpi.h - The MPI that the process has loaded --------------*- C++ -*-===//
//
// Open MPI and MPICH differ in their binary interfaces. One build serves both,
// and needs neither's header, by declaring the few functions itself: a handle
// is an address in one and an integer in the other, and either takes one
// argument slot.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_MPI_MPI_H
#define ATTN_RUNTIME_MPI_MPI_H

#include "Support/Error.h"

#include <cstdint>
#include <mutex>

namespace attn::runtime {

class Mpi {
public:
  /// MPICH's handles are the lower half of this, so one that MPI fills in has
  /// to start as zero.
  using Handle = intptr_t;

  /// Larger than that of any MPI.
  struct Status {
    int64_t opaque[8];
  };

  static constexpr const char *openMpiName = "libmpi.so.40";
  /// Debian renames MPICH's library.
  static constexpr const char *mpichNames[] = {"libmpi.so.12",
                                               "libmpich.so.12"};
  static constexpr int threadSerialized = 2;

  /// Never loads a library, since two MPIs in a process would clash.
  static const Mpi &get();

  /// Throws unless `result`, which `function` returned, is a success.
  static void check(int result, const char *function);

  /// Whether MPI is initialised and not yet finalised.
  bool isRunning() const;

  /// Refuses a thread that MPI's level of thread support does not allow.
  void checkThread() const;

  /// Threads take turns in MPI while they hold this, which is all that
  /// MPI_THREAD_SERIALIZED asks.
  static std::unique_lock<std::recursive_mutex> takeTurn();

  /// Reads the caller's `MPI_Comm`.
  Handle readCommunicator(const void *address) const;

private:
  Mpi() = default;
  static void *findLibrary();
  bool checkFamily() const;
  void *lookup(const char *symbol) const;
  Handle getConstant(const char *openMpiSymbol, Handle mpichValue) const;

  void *library = findLibrary();
  bool isOpenMpi = checkFamily();

public:
  const Handle world = getConstant("ompi_mpi_comm_world", 0x44000000);
  const Handle nullCommunicator = getConstant("ompi_mpi_comm_null", 0x04000000);
  const Handle byte = getConstant("ompi_mpi_byte", 0x4c00010d);
  const Handle errorsReturn = getConstant("ompi_mpi_errors_return", 0x54000001);
  const int anySource = isOpenMpi ? -1 : -2;

#define ATTN_IMPORT_MPI(function, ...)                                         \
  int (*const function)(__VA_ARGS__) =                                         \
      reinterpret_cast<int (*)(__VA_ARGS__)>(lookup(#function))

  ATTN_IMPORT_MPI(MPI_Cancel, Handle *);
  ATTN_IMPORT_MPI(MPI_Comm_free, Handle *);
  ATTN_IMPORT_MPI(MPI_Comm_idup, Handle, Handle *, Handle *);
  ATTN_IMPORT_MPI(MPI_Comm_rank, Handle, int *);
  ATTN_IMPORT_MPI(MPI_Comm_set_errhandler, Handle, Handle);
  ATTN_IMPORT_MPI(MPI_Comm_size, Handle, int *);
  ATTN_IMPORT_MPI(MPI_Comm_test_inter, Handle, int *);
  ATTN_IMPORT_MPI(MPI_Error_string, int, char *, int *);
  ATTN_IMPORT_MPI(MPI_Finalize);
  ATTN_IMPORT_MPI(MPI_Finalized, int *);
  ATTN_IMPORT_MPI(MPI_Get_count, const Status *, Handle, int *);
  ATTN_IMPORT_MPI(MPI_Init_thread, int *, char ***, int, int *);
  ATTN_IMPORT_MPI(MPI_Initialized, int *);
  ATTN_IMPORT_MPI(MPI_Irecv, void *, int, Handle, int, int, Handle, Handle *);
  ATTN_IMPORT_MPI(MPI_Is_thread_main, int *);
  ATTN_IMPORT_MPI(MPI_Isend, const void *, int, Handle, int, int, Handle,
                  Handle *);
  ATTN_IMPORT_MPI(MPI_Query_thread, int *);
  ATTN_IMPORT_MPI(MPI_Test, Handle *, int *, Status *);
#undef ATTN_IMPORT_MPI
};

/// Calls MPI and checks the result.
#define ATTN_MPI(function, ...)                                                \
  (Mpi::takeTurn(), Mpi::check(Mpi::get().function(__VA_ARGS__), #function))

} // namespace attn::runtime

#endif // ATTN_RUNTIME_MPI_MPI_H
