//===- Library.cpp - Compiled libraries loaded by path --------------------===//

#include "Execution/Library.h"
#include "Execution/Program.h"
#include "Support/Error.h"

#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <link.h>

using namespace attn::runtime;

/// The dynamic loader dies of a bus error if a segment ends after the file.
static void checkIsComplete(const std::filesystem::path &path) {
  std::error_code error;
  uintmax_t size = std::filesystem::file_size(path, error);
  require(!error, error.message());

  std::ifstream file(path, std::ios::binary);
  auto read = [&](auto &record) {
    return bool(file.read(reinterpret_cast<char *>(&record), sizeof(record)));
  };
  ElfW(Ehdr) header;
  if (!read(header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return; // The loader has a message for this.
  file.seekg(std::streamoff(header.e_phoff));
  ElfW(Phdr) segment;
  for (int index = 0; index < header.e_phnum; ++index)
    require(read(segment) && segment.p_offset + segment.p_filesz <= size,
            "the library is cut off");
}

attn_library::attn_library(const std::string &path) try {
  // Without a slash, the loader would search its own directories.
  std::filesystem::path file = std::filesystem::path(".") / path;
  checkIsComplete(file);

  std::string loadError;
  void *loaded = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!loaded) {
    loadError = dlerror();
    // A library of another version calls functions that this runtime lacks. Its
    // version explains more than their names do.
    loaded = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  }
  require(loaded, loadError);
  handle = {loaded, dlclose};

  program = static_cast<attn_program *>(dlsym(loaded, ATTN_PROGRAM_SYMBOL));
  require(program, "not a library that attn-compile wrote");
  checkAbiVersion(*program);
  require(loadError.empty(), loadError);
} catch (const Error &error) {
  throw Error(error.status, path, ": ", error.what());
}
