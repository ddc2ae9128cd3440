//===- Channel.h - Tiles of operands on their way through TMA -------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_CHANNEL_H
#define ATTN_LIB_KERNEL_HOPPER_CHANNEL_H

#include "WarpSpecializedBlock.h"

#include <numeric>

namespace mlir::attn::hopper {

/// Carries the same rows of some tensors from the producer to the consumers.
/// What lies outside a tensor arrives as zeros.
class Channel {
public:
  enum class Reader { Consumers, Helper };

  /// `pageRows` are those of the `RowMap`s that `send` will get.
  Channel(WarpSpecializedBlock &block, int64_t rows, int64_t maxStages,
          int64_t pageRows = 0, Reader reader = Reader::Consumers)
      : block(block), readers(reader == Reader::Helper ? block.getLoneWarp()
                                                       : block.getThreads()),
        queue(block.createQueue(maxStages, readers.warpCount)), rows(rows),
        boxRows(std::gcd(rows, pageRows)) {}

  /// These return the number of the new payload. A panel is padded to at least
  /// `minColumns`. Plain rows are not swizzled, and have a multiple of 16
  /// bytes.
  unsigned addPanel(const DeviceTensor &tensor, int64_t minColumns = 0);
  unsigned addPlainRows(const DeviceTensor &tensor);

  /// In the producer, loads the rows at these local indices into a stage.
  void send(const RowMap &map, Expr head, Expr row,
            std::optional<Expr> firstColumn = std::nullopt);

  /// For a channel that the helper fills, in place of the producer: adds a
  /// panel, and has `write` fill it in the next stage.
  /// @{
  void addRoom(Type element, int64_t columns);
  void fill(function_ref<void(const nvidia::SharedPanel &)> write);
  /// @}

  /// \name For the readers
  /// @{
  void receive() { queue.awaitFull(); }
  /// Makes some rows zero in the next stage's panels. All readers must come
  /// here, and not during a turn.
  void clear(const std::optional<RowChoice> &choice,
             bool clearsPlainRows = false);
  /// Zeroes the stage's rows from `count` on, as if the tensor ended there.
  void clearRowsFrom(Expr count);
  nvidia::SharedPanel getPanel(unsigned payload = 0) const;
  Matrix getPlainRows(unsigned payload) const;
  /// A number in the plain row that belongs to an element's column.
  Expr readPlain(unsigned payload, Element at, int64_t index) const;
  /// Keeps the computation of `tile` ahead of what follows. ptxas moves a wait
  /// for products up over the arithmetic that should overlap with them, but not
  /// over a loop. So this receives a stage that is already held once more.
  void completeFirst(Tile &tile);
  /// The warp's products on this stage must have finished.
  void release();
  /// Lets a stage pass that this warp has no use for.
  void skip() {
    receive();
    release();
  }
  /// @}

  StageQueue &getQueue() { return queue; }

private:
  struct Payload {
    DeviceTensor tensor;
    /// The columns with their padding, and those that one TMA copy brings.
    int64_t columns, boxColumns;
    Expr map;
    /// Its place in a stage, in bytes.
    int64_t offset;
    bool isPlain = false;
  };

  unsigned add(const DeviceTensor &tensor, int64_t columns, int64_t boxColumns);
  Pointer getStage(const Payload &payload) const {
    return (queue.getBuffer() + payload.offset)
        .as(payload.tensor.start.element);
  }

  WarpSpecializedBlock &block;
  const nvidia::Threads &readers;
  StageQueue &queue;
  int64_t rows, boxRows;
  /// What the copies of one stage bring.
  int64_t copiedBytes = 0;
  SmallVector<Payload, 2> payloads;
};

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_CHANNEL_H
