//===- Remote.cpp - Ranks in other processes ------------------------------===//

#include "NCCL/Remote.h"
#include "NCCL/Communicator.h"

#include <filesystem>
#include <fstream>

namespace fs = std::filesystem;

namespace attn::sim {

static void post(const std::string &path, std::string_view bytes) {
  std::string partial = path + ".partial";
  if (!(std::ofstream(partial, std::ios::binary) << bytes << std::flush))
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write ", partial);
  fs::rename(partial, path);
}

static std::optional<std::string> take(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  if (!file)
    return std::nullopt;
  std::ostringstream bytes;
  bytes << file.rdbuf();
  fs::remove(path);
  return std::move(bytes).str();
}

static std::string getPath(const std::string &name, char channel, int from,
                           int to, uint64_t number) {
  return fs::temp_directory_path() / concat("attn-gpu-sim-", name, '-', channel,
                                            from, '-', to, '-', number);
}

std::string Remote::getNextPath(char channel, int from, int to) {
  return getPath(name, channel, from, to, counts[{channel, from, to}]++);
}

bool Remote::isAwaited() const {
  return size > 1 && fs::exists(getPath(name, 'm', rank ? 0 : 1, rank, 0));
}

void Remote::beginMeeting(const std::string &word) {
  ++meetings;
  words.assign(size, word);
  for (int peer = 0; peer < size; ++peer) {
    if (peer == rank)
      continue;
    post(getNextPath('m', rank, peer), word);
    awaitedPaths[peer] = getNextPath('m', peer, rank);
  }
}

std::optional<std::vector<std::string>> Remote::endMeeting() {
  std::erase_if(awaitedPaths, [&](const auto &entry) {
    std::optional<std::string> word = take(entry.second);
    if (word)
      words[entry.first] = *word;
    return word.has_value();
  });
  return awaitedPaths.empty() ? std::optional(words) : std::nullopt;
}

std::function<bool()> Remote::start(Driver &driver, const Call &call) {
  size_t bytes = getBytes(call);
  auto source = reinterpret_cast<uint64_t>(call.source),
       destination = reinterpret_cast<uint64_t>(call.destination);
  std::vector<std::string> sends;
  std::map<std::string, uint64_t> receives;
  if (call.kind == Call::Send) {
    sends.push_back(getNextPath('p', rank, call.peer));
  } else if (call.kind == Call::Receive) {
    receives[getNextPath('p', call.peer, rank)] = destination;
  } else if (call.kind == Call::AllGather) {
    for (int peer = 0; peer < size; ++peer) {
      sends.push_back(getNextPath('g', rank, peer));
      // The message to itself has one path.
      receives[peer == rank ? sends.back() : getNextPath('g', peer, rank)] =
          destination + peer * bytes;
    }
  } else {
    failInNccl(ncclInvalidUsage, "reductions need all ranks in one process");
  }

  return [=, &driver]() mutable {
    auto translate = [&](uint64_t address) {
      return reinterpret_cast<char *>(
          bytes ? driver.memory.translate(address, bytes) : nullptr);
    };
    for (const std::string &path : std::exchange(sends, {}))
      post(path, {translate(source), bytes});
    std::erase_if(receives, [&](const auto &entry) {
      std::optional<std::string> message = take(entry.first);
      if (message && message->size() != bytes)
        fail(CUDA_ERROR_INVALID_VALUE, describe(call), " gets ",
             message->size(), " bytes");
      if (message)
        message->copy(translate(entry.second), bytes);
      return message.has_value();
    });
    return receives.empty();
  };
}

} // namespace attn::sim
