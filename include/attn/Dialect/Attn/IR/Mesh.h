//===- Mesh.h - Rank numbers and mesh coordinates -------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_MESH_H
#define ATTN_DIALECT_ATTN_IR_MESH_H

#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// The value of an integer or floating-point attribute, which may be null.
std::optional<double> getAmount(Attribute attribute);

/// A mesh with its arithmetic. `Int` is `int64_t` or `Expr`.
class Mesh {
public:
  struct Axis {
    StringAttr name;
    int64_t size;
    /// The difference between the ranks of two neighbours.
    int64_t stride;

    template <typename Int>
    Int getCoordinate(Int rank) const {
      return rank / stride % size;
    }
  };

  /// The mesh of the module that is or holds `op`; it may have no axes.
  static Mesh of(Operation *op);

  /// Null if the module declares no mesh.
  FlatSymbolRefAttr getSymbol() const { return symbol; }
  ArrayRef<Axis> getAxes() const { return axes; }
  /// One of the attributes that describe the machine, or null.
  Attribute getFigure(StringRef name) const {
    return figures ? figures.get(name) : nullptr;
  }
  /// Also finds `micro`, which is not among `getAxes`.
  const Axis *findAxis(StringAttr name) const;

  int64_t countMicroBatches() const { return micro ? micro->size : 1; }
  bool hasMicroAxis(ArrayRef<StringAttr> names) const {
    return countMicroBatches() > 1 && llvm::is_contained(names, micro->name);
  }

  /// Whether any axis states its link.
  bool statesLinks() const;
  /// Whether that or the size of a node tells how fast ranks reach each other.
  bool hasLinks() const { return statesLinks() || getRanksPerNode(); }
  std::optional<int64_t> getRanksPerNode() const;
  /// The link between ranks that differ along `axis`, in one node or in two.
  LinkAttr getLink(const Axis &axis, bool crossesNodes) const;
  /// Whether some ranks that differ only along `axis` are in different nodes.
  bool crossesNodes(const Axis &axis) const;
  /// How many consecutive parts of a split over `names` have faster links among
  /// them than to the others. That divides the number of parts.
  int64_t countNearParts(ArrayRef<StringAttr> names) const;

  int64_t countRanks() const {
    return axes.empty() ? 1 : axes.front().size * axes.front().stride;
  }
  int64_t countParts(ArrayRef<StringAttr> names) const;

  /// Drops axes of size 1 and reads `?` as `{}`, so that `isSplit` means that
  /// there are several parts.
  SplitAttr simplify(SplitAttr split) const;

  /// Which part `rank` holds of a split over `names`.
  template <typename Int>
  Int getPartIndex(Int rank, ArrayRef<StringAttr> names) const {
    Int part = rank * 0;
    for (StringAttr name : names) {
      const Axis &axis = *findAxis(name);
      part = part * axis.size + axis.getCoordinate(rank);
    }
    return part;
  }

  /// Whether `rank` belongs to `stage`. Every rank does to a null one.
  bool isOnStage(int64_t rank, StageAttr stage) const {
    return !stage || getPartIndex(rank, stage.getAxis()) == stage.getIndex();
  }

  /// The `member`-th lowest rank that differs from `rank` only along `names`.
  template <typename Int>
  Int getGroupMember(Int rank, ArrayRef<StringAttr> names, Int member) const {
    Int result = rank;
    for (const Axis &axis : llvm::reverse(axes)) {
      if (!llvm::is_contained(names, axis.name))
        continue;
      Int steps = member % axis.size - axis.getCoordinate(rank);
      result = result + steps * axis.stride;
      member = member / axis.size;
    }
    return result;
  }

  /// The rank whose part of a split over `names` comes `hops` after that of
  /// `rank`, going round.
  template <typename Int>
  Int getNeighbor(Int rank, ArrayRef<StringAttr> names, Int hops) const {
    Int part = getPartIndex(rank, names) + hops, result = rank;
    for (StringAttr name : llvm::reverse(names)) {
      const Axis &axis = *findAxis(name);
      Int steps = part % axis.size - axis.getCoordinate(rank);
      result = result + steps * axis.stride;
      part = part / axis.size;
    }
    return result;
  }

private:
  FlatSymbolRefAttr symbol;
  SmallVector<Axis> axes;
  std::optional<Axis> micro;
  DictionaryAttr figures;
};

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_MESH_H
