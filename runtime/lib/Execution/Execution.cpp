//===- Execution.cpp - One run of a compiled body -------------------------===//

#include "Execution/Execution.h"
#include "Device/Cuda/CudaDevice.h"
#include "Execution/Operand.h"
#include "Execution/Program.h"

#include <algorithm>

namespace attn::runtime {

/// These stand in for memory in a dry run: aligned like the real thing,
/// invalid, and apart, so that no tensor passes for a piece of the workspace.
static constexpr Address dryWorkspace = Address(1) << 62, dryTensor = Address(1)
                                                                      << 61;

Execution::Execution(const Call &call)
    : call(call), workspace(dryWorkspace, maxBytes),
      parts(getTensorCount(call.function)) {}

std::vector<attn_part_info> Execution::describe(const Call &call) {
  Execution execution(call);
  execution.plansExchanges = false;
  execution.runBody();
  return std::move(execution.parts);
}

Needs Execution::measure(const Call &call) {
  Execution execution(call);
  execution.runBody();
  Needs &needs = execution.needs;
  needs.temporaryBytes = execution.workspace.getHighWater();
  std::ranges::sort(needs.peers);
  needs.peers.erase(std::unique(needs.peers.begin(), needs.peers.end()),
                    needs.peers.end());
  return std::move(needs);
}

attn_statistics Execution::run(const Call &call, const Resources &resources) {
  Execution execution(call);
  execution.resources = &resources;
  execution.device = &resources.device;
  execution.communicator = resources.communicator;
  execution.workspace = resources.temporaries;
  // Peers get the cause before the exchanges in flight are torn down.
  abortOnFailure(resources.communicator, [&] {
    execution.runBody();
    execution.checkArrivals();
  });
  execution.statistics.peak_bytes += execution.workspace.getHighWater();
  if (resources.device.getKind() != ATTN_DEVICE_CPU)
    execution.statistics.scores_computed = ATTN_NOT_COUNTED;
  return execution.statistics;
}

void Execution::runBody() {
  checkExtents(call.function, call.extents);
  call.body(this, call.rank, call.extents);
  try {
    if (failure)
      std::rethrow_exception(failure);
  } catch (const Error &error) {
    if (!failureLocation)
      throw;
    throw Error(error.status, failureLocation, ": ", error.what());
  }
  requireOfLibrary(exchanges.empty() && sendRecvs.empty(),
                   "it does not wait for an exchange");
}

/// Lays the caller's buffer under `view`, which is dense.
static void applyBuffer(const attn_buffer &buffer, bool isResult, View &view) {
  view.data = buffer.data;
  if (isEmpty(view))
    return;
  require(buffer.data, "its data is null, but its part is not empty");
  if (!buffer.strides)
    return;
  for (int64_t dim = 0; dim < view.dim_count; ++dim) {
    // Frameworks leave any stride on a dimension that is never stepped along.
    if (view.sizes[dim] == 1)
      continue;
    int64_t stride = view.strides[dim] = buffer.strides[dim];
    int64_t limit = maxBytes / view.element_bytes / view.sizes[dim];
    require(stride >= -limit && stride <= limit, "the stride of dimension ",
            dim, " is ", stride, ", beyond the limit of ", limit);
    require(stride != 0 || !isResult, "the stride of dimension ", dim,
            " is 0, so its elements overlap");
  }
}

/// Whether `view`, of a result, is the buffer of the argument that it shares.
static bool isUpdatedInPlace(const Call &call, int64_t tensor,
                             const View &view) {
  int64_t index = getSharedArgument(call.function, tensor);
  if (index < 0 || !call.arguments || isEmpty(view) ||
      call.arguments[index].data != view.data)
    return false;
  View argument = makeDenseView(0, getSizes(view), view.element_bytes);
  applyBuffer(call.arguments[index], /*isResult=*/true, argument);
  require(
      std::equal(view.strides, view.strides + view.dim_count, argument.strides),
      "it has the data of argument ", index, ", but other strides");
  return true;
}

Documents &Execution::getDocuments() {
  // All layers of a step have the same documents, and so place them only once.
  static thread_local std::shared_ptr<Documents> latest;
  if (!documents) {
    std::span offsets = getDocumentOffsets(call.function, call.extents);
    if (!latest || !std::ranges::equal(offsets, latest->getOffsets()))
      latest = std::make_shared<Documents>(offsets);
    documents = latest;
  }
  return *documents;
}

/// Gives kernels the offsets that the host has, so the two cannot differ.
View Execution::storeDocuments(Box part) {
  std::span offsets = getDocumentOffsets(call.function, call.extents);
  std::vector<int32_t> words;
  for (const IndexSet &run : part.getRuns(0))
    for (int64_t index = 0; index < run.count; ++index)
      words.push_back(int32_t(offsets[getPosition(run, index)]));
  int64_t count = std::ssize(words);
  Address data = workspace.allocate(count * int64_t(sizeof(int32_t)));
  if (device && count)
    device->store(data, words);
  return makeDenseView(data, {&count, 1}, sizeof(int32_t));
}

View Execution::bind(int64_t tensor, const int64_t *extents,
                     const IndexSet *sets, const int64_t *runs) {
  const attn_function &function = call.function;
  size_t dimCount = function.tensors[tensor].dim_count;
  int64_t elementBytes = getElementBytes(function.tensors[tensor].element_type);
  getDenseBytes({extents, dimCount}, elementBytes);

  Box box = Box::fromAbi(sets, runs, dimCount);
  attn_part_info &part = parts[tensor];
  for (size_t dim = 0; dim < dimCount; ++dim) {
    std::span own = box.getRuns(dim);
    requireOfLibrary(own.size() <= ATTN_MAX_RUNS &&
                         std::ranges::all_of(own,
                                             [&](const IndexSet &run) {
                                               return isValid(run,
                                                              extents[dim]);
                                             }),
                     "a part lies outside its tensor");
    part.whole_shape[dim] = extents[dim];
    part.local_shape[dim] = box.getSize(dim);
    part.positions[dim] = own.front();
    std::ranges::fill(part.runs[dim], IndexSet{0, 1, 1, 0});
    std::ranges::copy(own, part.runs[dim]);
  }
  part.bytes = getDenseBytes({part.local_shape, dimCount}, elementBytes);
  if (tensor == function.documents_argument)
    return storeDocuments(box);

  View view =
      makeDenseView(dryTensor, {part.local_shape, dimCount}, elementBytes);
  bool isResult = tensor >= function.argument_count;
  const attn_buffer *buffers = isResult ? call.results : call.arguments;
  try {
    if (buffers)
      applyBuffer(buffers[tensor - (isResult ? function.argument_count : 0)],
                  isResult, view);
    if (!isUpdatedInPlace(call, tensor, view))
      statistics.peak_bytes += part.bytes;
  } catch (const Error &error) {
    throw Error(error.status, nameTensor(function, tensor), ": ", error.what());
  }
  return view;
}

void Execution::copy(const View &source, const View &destination) {
  requireOfLibrary(
      source.element_bytes == destination.element_bytes &&
          std::ranges::equal(getSizes(source), getSizes(destination)),
      "it copies between views of different shapes");
  if (!isEmpty(source))
    copy({StridedCopy::between(source, destination)});
}

void Execution::copy(std::vector<StridedCopy> copies) {
  dispatchShipments();
  if (!device)
    return;
  // A gather or an update in place finds the data where it belongs.
  std::erase_if(copies, [](const StridedCopy &each) {
    return each.getDistance() == 0 && each.isShift();
  });
  for (const StridedCopy &each : copies)
    statistics.bytes_copied += each.getItemCount();
  device->copy(copies);
}

void Execution::checkArrivals() {
  if (device)
    device->checkArrivals();
}

void Execution::sum(const StridedSum &sum) {
  if (device)
    device->sum(sum);
}

void Execution::multiply(const Gemm &gemm) {
  dispatchShipments();
  needs.hasProducts = true;
  if (device)
    device->multiply(gemm, resources->productScratch);
}

Address Execution::getConstant(const Constant &constant) {
  statistics.peak_bytes += constant.bytes;
  if (!device) {
    needs.constants.push_back(constant);
    return dryTensor;
  }
  return toAddress(device->getKind() == ATTN_DEVICE_CPU
                       ? constant.data
                       : resources->constants.at(constant.id));
}

attn_rt_alarm Execution::getAlarm(const char *location, const char *message) {
  needs.hasAlarms = true;
  return device ? resources->alarm->get(location, message) : attn_rt_alarm();
}

void Execution::checkAlarm() {
  if (needs.hasAlarms && device && device->getKind() == ATTN_DEVICE_CPU)
    resources->alarm->throwIfRaised();
}

void Execution::launch(const Launch &launch) {
  requireOfLibrary(launch.blocks >= 0, "it launches ", launch.blocks,
                   " blocks");
  dispatchShipments();
  if (launch.blocks == 0)
    return;

  std::vector<View> views;
  std::vector<std::pair<int64_t, RepackedOperand>> repacked;
  for (const attn_rt_operand &given : launch.operands) {
    Operand operand{given,
                    std::ranges::count(launch.getMaps(), std::ssize(views),
                                       &attn_rt_tensor_map::operand) > 0};
    views.push_back(*operand.view);
    if (!needsRepacking(operand))
      continue;
    RepackedOperand stand = repack(operand, workspace);
    if (operand.access & ATTN_RT_READ)
      copy(stand.original, stand.copy);
    repacked.emplace_back(operand.access, stand);
    views.back() = stand.copy;
  }

  launchOnViews(launch, views);

  for (auto &[access, stand] : repacked) {
    if (access & ATTN_RT_WRITE)
      copy(stand.copy, stand.original);
    workspace.free(toAddress(stand.copy.data));
  }
}

void Execution::launchOnViews(const Launch &launch,
                              std::span<const View> views) {
  std::vector<int64_t> parameters;
  for (const View &view : views) {
    parameters.push_back(int64_t(toAddress(view.data)));
    parameters.insert(parameters.end(), view.strides,
                      view.strides + view.dim_count);
  }
  parameters.insert(parameters.end(), launch.scalars.begin(),
                    launch.scalars.end());

  Address counter =
      launch.kernel.is_persistent ? workspace.allocate(sizeof(int32_t)) : 0;
  if (!device) {
    needs.kernels.push_back(launch.kernel);
  } else if (launch.kernel.is_persistent) {
    requireOfLibrary(device->getKind() == ATTN_DEVICE_CUDA,
                     "it launches a persistent kernel on the CPU");
    int64_t margin =
        inBackground.empty() ? 0 : communicator->getBackgroundBlocks();
    // A small device cannot spare them.
    int64_t room = call.concurrency - std::min(margin, call.concurrency / 4);
    static_cast<CudaDevice *>(device)->launchPersistent(
        launch.kernel, std::min(launch.blocks, room), launch.getMaps(), views,
        counter, parameters);
  } else {
    statistics.scores_computed +=
        device->launch(launch.kernel, launch.blocks, parameters);
  }
  if (launch.kernel.is_persistent)
    workspace.free(counter);
}

Exchange *Execution::addExchange(std::unique_ptr<Exchange> exchange) {
  if (!plansExchanges)
    return nullptr;
  return exchanges.emplace_back(std::move(exchange)).get();
}

void Execution::startExchange(Exchange &exchange, int64_t flags) {
  exchange.start(flags);
  exchange.count(statistics);
}

void Execution::finishExchanges(std::span<Exchange *const> finished) {
  if (finished.empty())
    return;
  Exchange::waitForAll(finished);
  std::erase_if(exchanges, [&](auto &each) {
    return std::ranges::count(finished, each.get());
  });
}

SendRecv &Execution::startSendRecv(const char *location,
                                   std::span<const View *const> sources,
                                   int64_t to, int64_t from, int64_t dim,
                                   int64_t size) {
  SendRecv &transfer = sendRecvs.emplace_back(*this, location);
  transfer.plan(sources, to, from, dim, size);
  transfer.count(statistics);
  // Outside a pipeline, it is a step of a ring. All ranks know of it, whether
  // or not they have messages.
  transfer.transfer.isBackground = true;
  needs.hasBackgroundTransfers |= !call.function.has_stages;
  if (transfer.hasMessages())
    post(transfer);
  else if (!device)
    notePeers(transfer.transfer);
  return transfer;
}

void Execution::post(Shipment &shipment) {
  // The stages of a pipeline do not start their transfers at the same points,
  // and so cannot agree on anything more than the messages.
  bool hasStages = call.function.has_stages;
  Transfer &transfer = shipment.transfer;
  transfer.isBackground &= !hasStages;
  needs.hasBackgroundTransfers |= transfer.isBackground;
  if (transfer.isBackground &&
      !(transfer.sends.empty() && transfer.receives.empty()))
    inBackground.push_back(&shipment);
  undispatched.push_back(&shipment);
  if (hasStages)
    dispatchShipments();
}

void Execution::dispatchShipments() {
  if (undispatched.empty())
    return;
  std::vector<Shipment *> leaving = std::exchange(undispatched, {});
  locate(leaving.front()->transfer.site.location,
         [&] { Shipment::dispatch(*this, leaving); });
}

void Execution::await(Shipment &shipment) {
  if (std::ranges::count(undispatched, &shipment))
    dispatchShipments();
  std::erase(inBackground, &shipment);
  locate(shipment.transfer.site.location, [&] { shipment.wait(); });
}

void Execution::finishSendRecv(const attn_rt_transfer *handle,
                               std::span<View> received) {
  auto transfer = std::ranges::find(
      sendRecvs, handle,
      [](SendRecv &each) -> attn_rt_transfer * { return &each; });
  requireOfLibrary(transfer != sendRecvs.end(),
                   "it waits twice for a transfer");
  await(*transfer);
  std::span<const View> views = transfer->finish();
  // A stage may be handed indices, and would blame the program for wrong ones.
  if (call.function.has_stages)
    checkArrivals();
  requireOfLibrary(views.size() == received.size(), "it waits for ",
                   received.size(), " of ", views.size(), " tensors");
  std::ranges::copy(views, received.begin());
  sendRecvs.erase(transfer);
}

void Execution::free(Address piece) {
  if (std::ranges::none_of(sendRecvs,
                           [&](SendRecv &each) { return each.adopt(piece); }))
    workspace.free(piece);
}

std::unique_ptr<PendingTransfer> Execution::start(const Transfer &transfer) {
  if (transfer.group.size() == 1)
    return nullptr;
  requireOfLibrary(transfer.group.front() >= 0 &&
                       transfer.group.back() <
                           getRankCount(*call.function.program),
                   "a group has a member outside the mesh");
  if (!device) {
    notePeers(transfer);
    return nullptr;
  }
  return blame(transfer.site.collective, [&] {
    if (transfer.kind != ATTN_RT_ALL_GATHER || !call.function.has_stages)
      return communicator->start(*device, transfer);
    // To gather within a group, NCCL would need all ranks to split themselves.
    Transfer messages = transfer;
    messages.kind = ATTN_RT_SEND_RECV;
    messages.gathers.clear();
    return communicator->start(*device, messages);
  });
}

void Execution::notePeers(const Transfer &transfer) {
  auto note = [&](int64_t peer) {
    if (needs.peers.empty())
      needs.firstSite = transfer.site;
    needs.peers.push_back(peer);
  };
  for (const auto *messages : {&transfer.sends, &transfer.receives})
    for (const Message &message : *messages)
      note(message.peer);
  // Ranks that disagree on the documents would also disagree on who has
  // messages, and so on who compares.
  if (call.function.documents_argument >= 0)
    for (int64_t member : transfer.group)
      if (member != call.rank)
        note(member);
}

} // namespace attn::runtime
