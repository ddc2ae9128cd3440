//===- Sequences.h - The rows and the lengths of each sequence ------------===//
//
// Kernels number a sequence's rows from 0, wherever they are stored. In a dense
// batch a sequence is a batch entry. A ragged batch of S sequences has two
// more, S and S + 1, for the rows before its first offset and after its last.
// Those have no key that exists, so they get zeros without code of their own.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_SEQUENCES_H
#define ATTN_LIB_KERNEL_PAIRS_SEQUENCES_H

#include "Kernel/Core/Launch.h"
#include "attn/Dialect/Attn/IR/Mask.h"

namespace mlir::attn {

struct LocalAttention;

/// All numbers are i64s.
struct Sequence {
  /// Its queries or its keys.
  struct Side {
    /// Those that exist and that the rank holds.
    Positions<Expr> rows;
    /// How many the rank stores, which `key_lengths` does not change.
    Expr stored;
    /// On all ranks together.
    Expr length;
    /// In a ragged batch: the local index of the rank's first row, and the
    /// position of the sequence's.
    std::optional<Expr> origin = std::nullopt, start = std::nullopt;
  };

  const Side &get(bool isKey) const { return isKey ? keys : queries; }
  RowMap mapQueries() const {
    return RowMap::getConsecutive(index, queries.origin);
  }

  Expr index;
  Side queries, keys;
};

class Sequences {
public:
  /// Passes the tensors.
  Sequences(Launch &launch, const LocalAttention &attention);
  void passScalars(Launch &launch);

  /// The rank's keys. With pages, they are those of a full row of the table.
  static Positions<Expr> passKeys(Launch &launch,
                                  const LocalAttention &attention);

  Sequence get(Expr index) const;
  /// In a ragged batch, the index of the sequence of a local row of Q.
  Expr find(Expr query) const;
  Band<Expr> getBand(const Sequence &sequence) const;
  /// It gives no place outside K and V, whatever the table holds.
  RowMap mapKeys(const Sequence &sequence) const;
  /// The position of the first key that the mask lets a query see. An engine
  /// may have given the pages before it to another sequence.
  Expr findFirstSeen(const Sequence &sequence) const;

  /// \name What makes a call fail
  /// @{
  Expr hasBadOffsets(Expr index) const;
  Expr isTooLong(Expr index) const;
  /// Whether it has keys, although the pool has no page.
  Expr lacksPages(const Sequence &sequence) const;
  /// Looks at one of `shares` of the sequence's pages, of which each thread
  /// gets some.
  Expr hasBadPage(Workgroup &workgroup, const Sequence &sequence, Expr share,
                  Expr shares) const;
  /// One thread looks at those of some keys, which are local i32s.
  Expr hasBadPage(const Sequence &sequence, Expr firstKey, Expr keyCount) const;
  /// Has the first workgroup fail the call for all but a page's number.
  void checkAll(Launch &launch) const;
  /// @}

  /// Of all sequences.
  Positions<Expr> queries, keys;

private:
  /// The positions from the first up to the second.
  std::pair<Expr, Expr> readBounds(const DeviceArray &offsets, Expr index,
                                   Expr length) const;
  Sequence::Side getSide(bool isKey, Expr index) const;
  Expr readKeyLength(Expr index) const;
  Expr isBadPage(const Sequence &sequence, Expr entry) const;

  const LocalAttention &attention;
  std::optional<DeviceArray> queryOffsets, keyOffsets, table, keyLengths;
  Expr queryLength, keyLength;
  std::optional<Expr> segment;
  /// Of a ragged batch.
  Expr count;
  /// Of a pool. The divisor is for a rank's rows of a page, if those are not
  /// static.
  Expr pageCount, pageSize;
  std::optional<Launch::Divisor> pageRows;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_SEQUENCES_H
