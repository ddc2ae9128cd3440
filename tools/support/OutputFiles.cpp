//===- OutputFiles.cpp - Writing all files or none ------------------------===//

#include "OutputFiles.h"
#include "Signals.h"

#include <algorithm>
#include <fcntl.h>
#include <fstream>
#include <iostream>
#include <random>
#include <unistd.h>

namespace fs = std::filesystem;

namespace attn::tools {

static std::string cannotWrite(const std::string &name,
                               std::error_code code = {
                                   errno, std::generic_category()}) {
  return name + ": cannot write the file: " + code.message();
}

/// Unlike `weakly_canonical`, this follows a link to a file that is yet to be.
static fs::path followLinks(const std::string &name, std::error_code &code) {
  fs::path path = fs::weakly_canonical(fs::absolute(name, code), code);
  std::error_code isMissing;
  if (code || !fs::is_symlink(path, isMissing))
    return path;
  return followLinks(path.parent_path() / fs::read_symlink(path, code), code);
}

Problem OutputFiles::add(const std::string &name) {
  std::error_code code;
  if (name.empty())
    return "the name of the output file is empty";
  if (name == "-" || fs::is_other(name, code)) {
    files.push_back({name});
    return std::nullopt;
  }
  if (fs::is_directory(name, code))
    return name + ": this is a directory";
  for (const std::string &input : inputs)
    if (fs::equivalent(name, input == "-" ? "/dev/stdin" : input, code))
      return name + ": this is an input, which is never replaced";

  fs::path destination = followLinks(name, code);
  if (code)
    return cannotWrite(name, code);
  if (std::ranges::any_of(files, [&](const File &other) {
        return other.destination == destination ||
               fs::equivalent(other.destination, destination, code);
      }))
    return name + ": the file is given for two outputs";
  fs::path folder = destination.parent_path() / "";
  if (access(folder.c_str(), W_OK) != 0)
    return cannotWrite(name);
  std::random_device random;
  files.push_back({name, destination,
                   folder / (".attn-" + std::to_string(random()) +
                             std::to_string(random()))});
  removeOnSignal(files.back().temporary);
  return std::nullopt;
}

OutputFiles::~OutputFiles() {
  std::error_code ignored;
  for (const File &file : files)
    fs::remove(file.temporary, ignored);
}

static Problem write(const std::string &name, const fs::path &path,
                     const OutputFiles::Writer &writer) {
  if (name == "-") {
    writer(std::cout);
    return std::cout.flush() ? Problem() : cannotWrite(name);
  }
  std::ofstream stream(path, std::ios::binary);
  if (stream) {
    writer(stream);
    stream.close();
  }
  return stream ? Problem() : cannotWrite(name);
}

Problem OutputFiles::writeTemporary(const File &file,
                                    const Writer &writer) const {
  std::error_code code;
  fs::file_status earlier = fs::status(file.destination, code);
  bool replaces = fs::exists(earlier);
  if (replaces && !fs::is_empty(file.destination, code) &&
      !isGenerated(file.destination))
    return file.name + ": this file is no earlier output, so it is not "
                       "replaced; remove it or choose another name";

  // The content may be private, until the earlier mode says otherwise.
  int descriptor = open(file.temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL,
                        replaces ? 0600 : 0666);
  if (descriptor < 0)
    return cannotWrite(file.name);
  close(descriptor);
  if (Problem problem = write(file.name, file.temporary, writer))
    return problem;
  if (!replaces)
    return std::nullopt;
  fs::permissions(file.temporary, earlier.permissions(), code);
  return code ? cannotWrite(file.name, code) : Problem();
}

Problem OutputFiles::commit(const std::vector<Writer> &writers) {
  // What goes to a device cannot be taken back, so it comes second.
  for (bool isDevice : {false, true}) {
    for (size_t index = 0; index < files.size(); ++index) {
      const File &file = files[index];
      if (file.temporary.empty() != isDevice)
        continue;
      if (Problem problem = isDevice
                                ? write(file.name, file.name, writers[index])
                                : writeTemporary(file, writers[index]))
        return problem;
    }
  }
  for (const File &file : files)
    if (!file.temporary.empty() &&
        std::rename(file.temporary.c_str(), file.destination.c_str()) != 0)
      return cannotWrite(file.name);
  return std::nullopt;
}

} // namespace attn::tools
