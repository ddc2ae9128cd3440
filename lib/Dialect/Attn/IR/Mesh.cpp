//===- Mesh.cpp - Rank numbers and mesh coordinates -----------------------===//

#include "attn/Dialect/Attn/IR/Mesh.h"

#include "attn/Dialect/Attn/IR/Limits.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

std::optional<double> attn::getAmount(Attribute attribute) {
  if (auto real = dyn_cast_if_present<FloatAttr>(attribute))
    return real.getValueAsDouble();
  if (auto integer = dyn_cast_if_present<IntegerAttr>(attribute))
    return integer.getValue().signedRoundToDouble();
  return std::nullopt;
}

Mesh Mesh::of(Operation *op) {
  auto module =
      isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  Mesh mesh;
  if (!module || module.getOps<MeshOp>().empty())
    return mesh;

  // An attribute can be verified before the mesh that it names.
  MeshOp declaration = *module.getOps<MeshOp>().begin();
  if (!declaration.getAxisNamesAttr() || !declaration.getAxisSizesAttr() ||
      declaration.getAxisNames().size() != declaration.getAxisSizes().size() ||
      llvm::any_of(declaration.getAxisSizes(),
                   [](int64_t size) { return size < 1; }))
    return mesh;
  mesh.symbol = FlatSymbolRefAttr::get(declaration.getSymNameAttr());
  mesh.figures = declaration->getDiscardableAttrDictionary();
  int64_t stride = llvm::product_of(declaration.getAxisSizes());
  for (auto [name, size] :
       llvm::zip_equal(declaration.getAxisNames().getAsRange<StringAttr>(),
                       declaration.getAxisSizes())) {
    stride /= size;
    mesh.axes.push_back({name, size, stride});
  }
  if (auto turns = getAmount(mesh.getFigure(AttnDialect::kMicroBatches));
      turns && *turns >= 1 && *turns <= kMaxMicroBatches)
    mesh.micro = {StringAttr::get(op->getContext(), AttnDialect::kMicroAxis),
                  static_cast<int64_t>(*turns), mesh.countRanks()};
  return mesh;
}

const Mesh::Axis *Mesh::findAxis(StringAttr name) const {
  const Axis *found =
      llvm::find_if(axes, [&](const Axis &axis) { return axis.name == name; });
  if (found != axes.end())
    return found;
  return micro && micro->name == name ? &*micro : nullptr;
}

bool Mesh::statesLinks() const {
  auto links =
      dyn_cast_if_present<DictionaryAttr>(getFigure(AttnDialect::kLinks));
  return links && !links.empty();
}

std::optional<int64_t> Mesh::getRanksPerNode() const {
  if (std::optional<double> ranks =
          getAmount(getFigure(AttnDialect::kRanksPerNode)))
    return static_cast<int64_t>(*ranks);
  return std::nullopt;
}

LinkAttr Mesh::getLink(const Axis &axis, bool crossesNodes) const {
  auto links =
      dyn_cast_if_present<DictionaryAttr>(getFigure(AttnDialect::kLinks));
  if (LinkAttr link = links ? links.getAs<LinkAttr>(axis.name) : nullptr)
    return link;
  return LinkAttr::getNamed(axis.name.getContext(),
                            crossesNodes ? "network" : "nvlink");
}

bool Mesh::crossesNodes(const Axis &axis) const {
  std::optional<int64_t> perNode = getRanksPerNode();
  return perNode && countRanks() > *perNode &&
         *perNode % (axis.stride * axis.size) != 0;
}

int64_t Mesh::countNearParts(ArrayRef<StringAttr> names) const {
  auto getBandwidth = [&](const Axis &axis, bool crosses) {
    return getLink(axis, crosses).getBandwidth().getValueAsDouble();
  };
  double slowest = std::numeric_limits<double>::infinity();
  for (StringAttr name : names)
    slowest = std::min(
        slowest, getBandwidth(*findAxis(name), crossesNodes(*findAxis(name))));
  int64_t parts = 1;
  for (StringAttr name : llvm::reverse(names)) {
    const Axis &axis = *findAxis(name);
    if (getBandwidth(axis, crossesNodes(axis)) > slowest) {
      parts *= axis.size;
      continue;
    }
    // A node may hold a stretch of the axis.
    if (getBandwidth(axis, /*crosses=*/false) > slowest &&
        *getRanksPerNode() % axis.stride == 0)
      parts *= std::gcd(axis.size, *getRanksPerNode() / axis.stride);
    break;
  }
  return parts;
}

int64_t Mesh::countParts(ArrayRef<StringAttr> names) const {
  int64_t parts = 1;
  for (StringAttr name : names)
    parts *= findAxis(name)->size;
  return parts;
}

SplitAttr Mesh::simplify(SplitAttr split) const {
  SmallVector<StringAttr> kept =
      llvm::filter_to_vector(split.getAxes(), [&](StringAttr name) {
        return findAxis(name)->size > 1;
      });
  if (kept.empty())
    return SplitAttr::getWhole(split.getContext());
  return SplitAttr::get(split.getContext(), ArrayRef<StringAttr>(kept),
                        split.getLayout(), split.getBlock(),
                        split.getWeightSums());
}
