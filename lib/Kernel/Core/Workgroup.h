//===- Workgroup.h - What a schedule asks of a target ---------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_WORKGROUP_H
#define ATTN_LIB_KERNEL_CORE_WORKGROUP_H

#include "Tile.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::attn {

class Schedules;

/// Some rows of a panel. All threads must agree on them.
struct RowChoice {
  /// May be true although there are none.
  Expr isAny;
  /// Takes an i32.
  std::function<Expr(Expr)> contains;
};

/// Rows of an operand, copied into the workgroup's fast memory.
class Panel {
public:
  virtual ~Panel() = default;

  /// Starts to copy the top of `source`. With `rowCount`, rows from there on
  /// are not read and become zero. So do the `cleared` ones, read or not. The
  /// panel's last use must be followed by a `Workgroup::awaitPanels` before
  /// this.
  virtual void fetch(Matrix source, std::optional<Expr> rowCount,
                     const std::optional<RowChoice> &cleared) = 0;

  /// For a panel that has the room for two tiles: what follows concerns the one
  /// that the parity of this i32 picks.
  virtual void alternate(Expr turn) {
    llvm_unreachable("the panel holds one tile");
  }
};

/// One number for each column of the scores, fetched from a matrix of one
/// column.
class ColumnValues {
public:
  virtual ~ColumnValues() = default;

  /// Starts to copy the numbers, under the rules of `Panel::fetch`.
  virtual void fetch(Matrix source, std::optional<Expr> rowCount) = 0;
  virtual Expr get(Element at) = 0;
};

/// The rows `[begin, end)` of a workgroup, as i32s. They may be none, and may
/// reach past either end.
struct RowRange {
  static RowRange upTo(Expr end) { return {end.like(0), end}; }
  RowRange operator&(const RowRange &other) const {
    return {max(begin, other.begin), min(end, other.end)};
  }

  Expr begin, end;
};

/// A copy of what a bias or a mask holds for the pairs of a tile.
class PairTile {
public:
  virtual ~PairTile() = default;

  /// Copies what the current rows need. `source` has a row for each query, and
  /// the counts are i32s from 1 on. Returns the rows that have anything but
  /// `hidden`.
  virtual RowRange fetch(Matrix source, Expr queryCount, Expr keyCount,
                         double hidden) = 0;

  /// In the score type.
  virtual Expr get(Element at) = 0;
};

/// The products that take a column panel.
enum class PanelUse { Transposed, Plain, Both };

/// Adds products to a matrix of the score type that other workgroups add to at
/// the same time. It is padded like `dq` of `attn.local_sdpa_terms`.
class SharedSum {
public:
  /// A place in the order of the workgroups that add to the same rows.
  struct Turn {
    /// An i32 that starts at 0 and belongs to those rows.
    Pointer counter;
    /// How many workgroups add before this one. All have lower block indices.
    Expr number;
  };

  virtual ~SharedSum() = default;

  /// \name Only for an ordered sum
  /// @{
  /// Takes the source of `right` once, as Panel::fetch does, and a factor for
  /// all products.
  virtual void fetchRight(Matrix source, Expr rowCount,
                          const std::optional<RowChoice> &cleared,
                          Expr factor) {}
  /// Comes before each `addProduct`.
  virtual void setTurn(Turn turn) {}
  /// @}

  /// Takes a tile of scores, which may be used after the next `awaitPanels`.
  virtual void setLeft(Tile &left) = 0;
  /// Adds left^T right, for a row panel `right`, to the first `rowCount` rows.
  /// The product's other rows must be zero.
  virtual void addProduct(Matrix sum, Expr rowCount, Panel &right) = 0;
};

/// How a sum of dQ keeps its matrix. Unless a target overrides that, it is
/// row-major.
class SumFormat {
public:
  virtual ~SumFormat() = default;

  virtual bool isTiled() const { return false; }
  /// The matrix has room for a multiple of this many rows.
  int64_t getRowStep() const { return isTiled() ? kSumRowStep : 1; }
  /// Whether workgroups add in turn, which gives the same bits on every run.
  /// The matrix then needs no spare columns.
  virtual bool isOrdered() const { return false; }

  /// Reads `columns` of them, from `firstColumn` on.
  virtual void load(Tile &tile, Matrix sum, int64_t firstColumn,
                    int64_t columns, Expr rowCount) const {
    tile.load(sum.sliceColumns(firstColumn, columns), rowCount);
  }
  virtual void store(Tile &tile, Matrix sum, int64_t columns,
                     Expr rowCount) const {
    tile.store(sum.sliceColumns(0, columns), rowCount);
  }
};

enum class KernelKind {
  Forward,
  /// A piece of the keys against a few packed queries.
  Decoding,
  /// The same for as many packed queries as a `Forward` kernel has rows.
  Chunk,
  /// The merge of those pieces, which has no product.
  Merge,
  /// dK and dV of a block of keys, and optionally its terms of dQ.
  KeyGradients,
  /// dQ of a block of queries.
  QueryGradient,
  /// A tile of the gradient of a bias.
  BiasGradient,
  /// What blocks of queries add to the gradient of a capture.
  CaptureGradient,
  /// The sums of the weights of a block of queries.
  WeightSums,
  /// One pass over rows, with no product.
  RowPass,
  /// A loop that the threads of one warp share, with no tile.
  Scan,
  /// A pass over rows that are too long for the threads of a `RowPass`.
  LongRowPass,
};

/// Under `key_blocks`, each unit of a block has a bit in a word.
constexpr int64_t kMaxUnitsInBlock = 32;

/// What a kernel is specialised on, as far as a tiling depends on it.
struct KernelShape {
  KernelKind kind;
  Type element;
  int64_t headSize, valueSize;
  bool causal;
  /// Of an element of a bias that differs from key to key, or else 0.
  int64_t biasBytes = 0;
  /// Whether it walks lists of tiles.
  bool isSparse = false;
  /// Whether a block has one long run of tiles, with nothing to skip in it.
  bool hasLongRuns = false;
  bool hasSoftcap = false;
  /// Whether K and V have elements of one byte.
  bool widensKeys = false;
  /// Whether the products may be in e4m3 then, so that nothing is widened.
  bool mayHaveEightBits = false;
  /// As in `RowMap`.
  int64_t pageRows = 0;
  /// The most query heads that the rank has of one group.
  int64_t groupHeads = 1;
  /// Under `key_blocks`, how many rows have the same columns, or else 0.
  int64_t unitRows = 0;

  /// \name Only for `KeyGradients`
  /// @{
  /// Whether it computes dS, which dV alone does not need.
  bool hasScoreGradients = true;
  /// Whether P after its rounding, and dP, are all that dS needs.
  bool hasPlainGradients = true;
  /// Whether it has a `SharedSum`.
  bool sumsQueries = false;
  /// @}

  static KernelShape withoutProducts(KernelKind kind, Type element) {
    return {kind, element, /*headSize=*/1, /*valueSize=*/1, /*causal=*/false};
  }
  /// Of a row of Q and one of V.
  int64_t getPairBytes() const {
    return (headSize + valueSize) * getByteWidth(element);
  }
  /// Whether it is one of the three kernels that `Schedules` orders.
  bool isMain() const {
    return kind == KernelKind::Forward || kind == KernelKind::KeyGradients ||
           kind == KernelKind::QueryGradient;
  }
  bool hasKeysAsRows() const {
    return kind == KernelKind::KeyGradients || kind == KernelKind::BiasGradient;
  }
  /// Whether its rows are the queries of all heads of a group.
  bool packsHeads() const {
    return kind == KernelKind::Decoding || kind == KernelKind::Chunk;
  }
  bool hasProducts() const {
    return kind != KernelKind::RowPass && kind != KernelKind::Merge &&
           kind != KernelKind::Scan && kind != KernelKind::LongRowPass;
  }
};

/// The tile of scores that a workgroup computes at a time. Its rows are keys in
/// a `KeyGradients` or `BiasGradient` kernel, and queries elsewhere.
struct Tiling {
  int64_t rows, columns;
  /// The warps of a GPU block that compute. A producer's do not count.
  int64_t warps = 0;
  /// The most tiles of an operand in the queue between a producer and its
  /// consumers. It is 0 in a block whose threads all copy and compute.
  int64_t stages = 0;
  /// So many warps have the same rows, and share out the columns: on Blackwell
  /// those of the scores, and elsewhere those of all other tiles.
  int64_t teamSize = 1;
};

/// For a variable that is set only where it is read. It takes no instruction.
inline Expr getUndefined(Expr model) {
  ImplicitLocOpBuilder &builder = model.getBuilder();
  return {builder, LLVM::UndefOp::create(builder, model.getType())};
}

inline Expr callIntrinsic(const Twine &name, Type result,
                          ArrayRef<Expr> operands) {
  ImplicitLocOpBuilder &builder = operands.front().getBuilder();
  return {builder, LLVM::CallIntrinsicOp::create(
                       builder, result, builder.getStringAttr(name),
                       llvm::to_vector_of<Value>(operands))
                       .getResult(0)};
}

/// Gives a value for an element of a tile.
using ElementReader = std::function<Expr(Element)>;

/// Owns a kernel under construction. Row and column numbers are i32.
class Workgroup {
public:
  virtual ~Workgroup() = default;

  const Tiling &getTiling() const { return tiling; }
  Type getScoreType() const { return scoreType; }
  ImplicitLocOpBuilder &getBuilder() { return builder; }
  Expr getInteger(int64_t value) {
    return Expr::constant(builder, builder.getI32Type(), value);
  }

  Expr getBoolean(bool value) {
    return Expr::constant(builder, builder.getI1Type(), value);
  }

  /// The order in which this workgroup takes the steps of attention, or null
  /// for the sequential one.
  virtual const Schedules *getSchedules() const { return nullptr; }
  /// Whether one workgroup works through several of a launch's blocks.
  virtual bool isPersistent() const { return false; }
  /// Whether its schedules bring a bias in tiles, like K and V.
  virtual bool fetchesBias() const { return false; }
  /// How many such workgroups it takes to keep a thread or multiprocessor busy.
  virtual int64_t countPerUnit() const { return 1; }

  /// \name The calling convention of `attn_rt_launch`
  /// @{
  virtual Expr takeParameter() = 0;
  /// Each call reads the index again. Addresses that are derived from it are
  /// then recomputed where they are needed, and occupy no registers meanwhile.
  virtual Expr getBlockIndex() = 0;
  virtual Pointer toPointer(Expr parameter, Type element) = 0;
  virtual int64_t getRowAlignment(Type element) const = 0;
  virtual OwningOpRef<LLVM::LLVMFuncOp> finish(Expr scoresComputed) = 0;
  virtual int64_t getThreadCount() const = 0;
  virtual Expr getThreadIndex() { return getInteger(0); }
  /// Whether the device fetches what follows the memory that is being read.
  virtual bool prefetchesUpward() const { return false; }
  /// How many scores one instruction of a thread works on.
  virtual int64_t getLaneCount() const { return 1; }
  int64_t getScratchBytes() const { return scratchBytes; }
  /// The words of a persistent kernel's `attn_rt_tensor_map`s, or else null.
  virtual DenseI64ArrayAttr getTensorMaps() { return nullptr; }
  /// Ends the workgroup if all its threads find that `isIdle`. It must not be
  /// in a loop or a branch.
  void returnIf(Expr isIdle);
  /// Ends all work that is queued, once the host can see this thread's stores.
  virtual void stopDevice() {}
  /// @}

  /// \name Work without tiles
  /// @{
  /// Emits a loop whose iterations the threads divide among them.
  void shareLoop(Expr begin, Expr end, const Carried &carried,
                 function_ref<void(Expr)> body);
  /// Gives each thread the fold over its team of `size` neighbours, which is a
  /// power of two. All threads take part, and above 32 not in a loop.
  virtual Expr foldTeam(Expr value, int64_t size, Combiner) { return value; }
  /// Gives the sum of an i32 over the threads before this one, and over all.
  virtual std::pair<Expr, Expr> scanThreads(Expr value) {
    return {value.like(0), value};
  }

  /// Adds to memory that no other task of a CPU touches, but that other threads
  /// of a GPU may add to. The offsets are i64s, one for each lane.
  virtual void addToSums(Pointer sums, Expr offsets, Expr terms) = 0;

  /// These two are for a `Scan`, and give each thread the result.
  virtual Expr foldAllThreads(Expr value, Combiner) { return value; }
  /// An i32 with the bits of the threads in which a condition holds.
  virtual Expr ballot(Expr condition) {
    return condition.toUnsigned(builder.getI32Type());
  }
  /// @}

  /// \name Rows
  /// @{
  virtual Rows getRowIndices() = 0;
  /// Until the next call, tiles and products may skip all other rows. Those
  /// then add nothing to a sum, and their products are 0. A row panel's fetch
  /// sets such a limit too. A target that skips nothing does not emit `rows()`.
  ///
  /// Scores may also skip the columns past the rows of the last panel in a
  /// `multiplyTransposed`, until this call.
  virtual void limitRows(function_ref<RowRange()> rows) {}
  void limitRows(Expr count) {
    limitRows([&] { return RowRange::upTo(count); });
  }

  /// Completes `Tile::foldOwnColumns` across the threads that share a row.
  virtual Rows foldAcrossThreads(Rows rows, Combiner combine) = 0;
  /// Folds a value over the rows of a GPU's `Merge`, for each of them.
  virtual Expr foldAcrossRows(Expr value, Combiner combine) {
    llvm_unreachable("the target merges row by row");
  }
  /// By how many rows the slots differ, if they are evenly spaced scalars.
  virtual std::optional<int64_t> getSlotStride() const { return std::nullopt; }
  /// The lowest column of a tile that this thread holds.
  virtual Expr getFirstOwnColumn() { return getInteger(0); }
  /// True in one of the threads that share a row.
  Expr isFirstOfRow() { return equal(getFirstOwnColumn(), 0); }
  /// Whether a condition holds in a row of this thread. It may also be true for
  /// one of another thread.
  virtual Expr inAnyRow(const Rows &conditions);
  /// These move the first `rowCount` numbers of a matrix of one column.
  virtual Rows loadRows(Matrix source, Expr rowCount) = 0;
  virtual void storeRows(Rows rows, Matrix destination, Expr rowCount) = 0;
  /// @}

  /// \name Tiles and their operands
  /// @{
  virtual std::unique_ptr<Tile> createTile(int64_t columns) = 0;
  /// A tile that products add to. Its elements cannot be read one by one.
  virtual std::unique_ptr<Tile> createSum(int64_t columns) {
    return createTile(columns);
  }
  /// A tile of `tiling.columns` columns.
  virtual std::unique_ptr<Tile> createScores() {
    return createTile(tiling.columns);
  }
  /// A panel of `tiling.rows` rows: the left side of `multiplyTransposed`.
  virtual std::unique_ptr<Panel> createRowPanel(int64_t columns) = 0;
  /// A panel of `tiling.columns` rows: the right side of either product.
  virtual std::unique_ptr<Panel> createColumnPanel(int64_t columns,
                                                   PanelUse use) = 0;
  /// One that can `alternate`, or null if reading a tile twice is as fast.
  virtual std::unique_ptr<Panel> createAlternatingPanel(int64_t columns) {
    return nullptr;
  }
  virtual std::unique_ptr<ColumnValues> createColumnValues() = 0;

  /// Null if it is as fast to read each pair where it lies.
  virtual std::unique_ptr<PairTile> createPairTile() { return nullptr; }
  /// Reads `compute(column)` for an element of the scores, but only where
  /// `isNeeded` holds. Threads that have the same columns may share the work,
  /// and do it here.
  virtual ElementReader shareColumns(Expr isNeeded,
                                     std::function<Expr(Expr)> compute) {
    return [compute = std::move(compute)](Element at) {
      return compute(at.threadColumn + at.columnOffset);
    };
  }
  /// Waits for all fetches, and for all threads to be done with earlier reads.
  virtual void awaitPanels() = 0;

  /// result = left right^T. With teams, an `awaitPanels` comes between two.
  virtual void multiplyTransposed(Tile &result, Panel &left, Panel &right) = 0;
  /// sum += left right, without any columns of `right` that `sum` lacks.
  virtual void multiplyAdd(Tile &sum, Tile &left, Panel &right) = 0;
  /// @}

  /// `x` must not overflow it.
  virtual Expr exp2(Expr x) = 0;
  Expr exp2OfAny(Expr x);
  Expr tanh(Expr x);
  /// `tanh(product * scale / cap)`, as a sum with a constant. Times `cap`, it
  /// need only be more accurate than the elements of Q and K.
  virtual std::pair<Expr, double> tanhOfScore(Expr product, Expr scale,
                                              double cap) {
    return {tanh(product * (scale * (1 / cap))), 0};
  }

  /// An index that all threads agree on, as an i32. A GPU then keeps one copy
  /// for each warp.
  virtual Expr toUniform(Expr index) { return index.to(builder.getI32Type()); }

  /// May be called only if `Backend::hasSharedSum` holds.
  virtual std::unique_ptr<SharedSum> createSharedSum() {
    llvm_unreachable("the target has no shared sums");
  }

protected:
  /// Starts `function`, without a name or a parent.
  Workgroup(Location loc, Tiling tiling, Type element, Type result,
            ArrayRef<Type> parameters);

  /// Returns the offset of a new piece of shared or scratch memory.
  int64_t allocate(int64_t bytes, int64_t alignment);

  ImplicitLocOpBuilder builder;
  Tiling tiling;
  Type element, scoreType;
  OwningOpRef<LLVM::LLVMFuncOp> function;
  int64_t scratchBytes = 0;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_WORKGROUP_H
