//===- Mpi.cpp - The MPI that the process has loaded ----------------------===//

#include "Mpi/Mpi.h"

#include <bit>
#include <cstring>
#include <dlfcn.h>

namespace attn::runtime {

static_assert(std::endian::native == std::endian::little);

const Mpi &Mpi::get() {
  static const Mpi mpi;
  return mpi;
}

void *Mpi::findLibrary() {
  // The global scope comes first: a program that links MPI has its own copies
  // of Open MPI's predefined objects.
  if (dlsym(RTLD_DEFAULT, "MPI_Initialized"))
    return RTLD_DEFAULT;
  for (const char *name : {openMpiName, mpichNames[0], mpichNames[1]})
    if (void *library = dlopen(name, RTLD_NOW | RTLD_NOLOAD))
      return library;
  throw Error(ATTN_UNAVAILABLE, "this process has not loaded MPI");
}

void *Mpi::lookup(const char *symbol) const {
  if (void *address = dlsym(library, symbol))
    return address;
  throw Error(ATTN_UNAVAILABLE, "MPI lacks ", symbol,
              "; version 3 of the standard is required");
}

bool Mpi::checkFamily() const {
  std::string version(8192, 0);
  int length = 0;
  reinterpret_cast<int (*)(char *, int *)>(lookup("MPI_Get_library_version"))(
      version.data(), &length);
  version.resize(std::strcspn(version.c_str(), "\n"));
  // The standard ABI of MPI 5 has other constants, whoever implements it.
  auto getAbiVersion = reinterpret_cast<int (*)(int *, int *)>(
      dlsym(library, "MPI_Abi_get_version"));
  int major = -1, minor = -1;
  if (getAbiVersion)
    getAbiVersion(&major, &minor);
  if (major < 0 && dlsym(library, "ompi_mpi_comm_world"))
    return true;
  for (const char *name : {"MPICH", "MVAPICH", "Intel(R) MPI"})
    if (version.find(name) != version.npos && major < 0)
      return false;
  throw Error(ATTN_UNAVAILABLE, "found the MPI '", version,
              "', but the binary interface of Open MPI or MPICH is required");
}

Mpi::Handle Mpi::getConstant(const char *openMpiSymbol,
                             Handle mpichValue) const {
  return isOpenMpi ? reinterpret_cast<Handle>(lookup(openMpiSymbol))
                   : mpichValue;
}

Mpi::Handle Mpi::readCommunicator(const void *address) const {
  Handle handle = 0;
  std::memcpy(&handle, address, isOpenMpi ? sizeof(void *) : sizeof(int));
  return handle;
}

bool Mpi::isRunning() const {
  int isInitialized = 0, isFinalized = 0;
  MPI_Initialized(&isInitialized);
  MPI_Finalized(&isFinalized);
  return isInitialized && !isFinalized;
}

void Mpi::checkThread() const {
  int level = 0, isMain = 0;
  ATTN_MPI(MPI_Query_thread, &level);
  ATTN_MPI(MPI_Is_thread_main, &isMain);
  require(isMain || level >= threadSerialized,
          "only the thread that initialised MPI may use it; ask "
          "MPI_Init_thread for MPI_THREAD_SERIALIZED or more");
}

std::unique_lock<std::recursive_mutex> Mpi::takeTurn() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

void Mpi::check(int result, const char *function) {
  if (result == 0)
    return;
  char text[1024] = {};
  int length = 0;
  get().MPI_Error_string(result, text, &length);
  throw Error(ATTN_COMMUNICATION_ERROR, function, " failed: ", text);
}

} // namespace attn::runtime
