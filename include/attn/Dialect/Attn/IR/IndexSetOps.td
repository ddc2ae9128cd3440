//===- IndexSetOps.td - Which positions a rank holds ----------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_INDEXSETOPS_TD
#define ATTN_DIALECT_ATTN_IR_INDEXSETOPS_TD

include "attn/Dialect/Attn/IR/AttnAttrs.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Attn_NamedResultOp<string mnemonic, Type type, list<Trait> traits = []>
    : Attn_Op<mnemonic, traits # [
        Pure,
        DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let results = (outs type:$result);
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(OpAsmSetValueNameFn setName) {
      setName(getResult(), "}] # mnemonic # [{");
    }
  }];
}

def Attn_RankOp : Attn_NamedResultOp<"rank", Index> {
  let summary = "The number of the rank that runs the program";
  let assemblyFormat = "attr-dict";
}

def Attn_RangeOp : Attn_NamedResultOp<"range", Attn_IndexSetType> {
  let summary = "All positions below an extent";
  let arguments = (ins Index:$extent);
  let assemblyFormat = "$extent attr-dict";
}

def Attn_PartOp : Attn_NamedResultOp<"part", Attn_IndexSetType, [
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The positions that a split gives to a rank";
  let description = [{
    ```mlir
    %rows = attn.part @mesh {cp} zigzag of %length on %rank
    ```
  }];
  let arguments = (ins
    FlatSymbolRefAttr:$mesh, Attn_SplitAttr:$split, Index:$extent, Index:$rank);
  let assemblyFormat = [{
    $mesh custom<Split>($split) `of` $extent `on` $rank attr-dict
  }];
  let hasCanonicalizeMethod = 1;
}

def Attn_GroupsOp : Attn_NamedResultOp<"groups", Attn_IndexSetType> {
  let summary = "The span of the groups that a set touches";
  let description = [{
    The consecutive positions from `first / size` through `last / size`: for a
    set of query heads, the K/V heads that they read.
  }];
  let arguments = (ins
    Attn_IndexSetType:$members, ConfinedAttr<I64Attr, [IntPositive]>:$size);
  let assemblyFormat = "$members `by` $size attr-dict";
}

def Attn_RunOp : Attn_NamedResultOp<"run", Attn_IndexSetType> {
  let summary = "Evenly spaced blocks of positions";
  let description = [{
    Position `l`, below `count`, is `start + (l / block) * stride + l % block`,
    where `block` and `stride` are positive. `-attn-expand-index-sets` brings
    every set into this form or that of `attn.intervals`, or into an
    `attn.subset` of such. Outside of a subset, `block <= stride` and no position is negative.
  }];
  let arguments = (ins Index:$start, Index:$block, Index:$stride, Index:$count);
  let assemblyFormat = [{
    `start` $start `block` $block `stride` $stride `count` $count attr-dict
  }];
}

def Attn_IntervalsOp : Attn_NamedResultOp<"intervals", Attn_IndexSetType,
                                          [SameVariadicOperandSize]> {
  let summary = "From one to four intervals of positions";
  let description = [{
    An interval may be empty, but starts no earlier than the one before it ends.
  }];
  let arguments = (ins Variadic<Index>:$starts, Variadic<Index>:$counts);
  let assemblyFormat = [{
    `starts` ` ` `[` $starts `]` `counts` ` ` `[` $counts `]` attr-dict
  }];
  let hasVerifier = 1;
}

def Attn_SubsetOp : Attn_NamedResultOp<"subset", Attn_IndexSetType> {
  let summary = "The positions that a set has at some local indices";
  let arguments = (ins Attn_IndexSetType:$set, Attn_IndexSetType:$indices);
  let assemblyFormat = "$set `at` $indices attr-dict";
}

def Attn_ClipOp : Attn_NamedResultOp<"clip", Attn_IndexSetType> {
  let summary = "The positions of a set from another's first through its last";
  let arguments = (ins Attn_IndexSetType:$set, Attn_IndexSetType:$span);
  let assemblyFormat = "$set `to` $span attr-dict";
  let hasFolder = 1;
}

def Attn_DilateOp : Attn_NamedResultOp<"dilate", Attn_IndexSetType> {
  let summary = "The positions `i` of a part with `(i mod w) mod r = offset`";
  let description = [{
    ```mlir
    %selected = attn.dilate %rows by [4096, 8] at %offset
    ```

    The part is consecutive or has two blocks. With `striped` it may have more,
    if `r` divides `w` and its start, block and stride.
  }];
  let arguments = (ins
    Attn_IndexSetType:$part, ConfinedAttr<I64Attr, [IntPositive]>:$segment,
    ConfinedAttr<I64Attr, [IntPositive]>:$rate, Index:$offset,
    UnitAttr:$striped);
  let assemblyFormat = [{
    (`striped` $striped^)? $part `by` ` ` `[` $segment `,` $rate `]`
    `at` $offset attr-dict
  }];
}

def Attn_NeededKeysOp : Attn_NamedResultOp<"needed_keys", Attn_IndexSetType> {
  let summary = "The keys that a mask lets some queries see";
  let description = [{
    ```mlir
    %needed = attn.needed_keys %keys for %queries lengths [%sq, %sk]
        gaps zigzag of %part {mask = #attn.mask<causal, window = [300, 0]>}
    ```

    Gives all keys from the first that is seen through the last. `gaps` also
    leaves out those between the blocks of `part`, which holds the queries. For
    `striped`, the keys and the mask must repeat with the part's stride.
  }];
  let arguments = (ins
    Attn_IndexSetType:$keys, Attn_IndexSetType:$queries,
    Index:$query_length, Index:$key_length, Attn_MaskAttr:$mask,
    Optional<Attn_IndexSetType>:$part, OptionalAttr<Attn_Gaps>:$gaps);
  let assemblyFormat = [{
    $keys `for` $queries `lengths` ` ` `[` $query_length `,` $key_length `]`
    (`gaps` $gaps^ `of` $part)? attr-dict
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Attn_ReachOp : Attn_NamedResultOp<"reach", Attn_IndexSetType> {
  let summary = "The keys of a whole sequence that a part's queries see";
  let description = [{
    ```mlir
    %keys = attn.reach %queries in %batches lengths [%sq, %sk]
        {documents, mask = #attn.mask<causal>}
    ```

    Gives an interval for each of the part's, or for its first block and for
    the rest. With `documents`, it stays within the call's documents that hold
    those queries in any batch entry, from the first of `batches` to the last.
  }];
  let arguments = (ins
    Attn_IndexSetType:$queries, Attn_IndexSetType:$batches,
    Index:$query_length, Index:$key_length, OptionalAttr<Attn_MaskAttr>:$mask,
    UnitAttr:$documents);
  let assemblyFormat = [{
    $queries `in` $batches `lengths` ` ` `[` $query_length `,` $key_length `]`
    attr-dict
  }];
  let hasVerifier = 1;
}

def Attn_BalancedPartOp : Attn_Op<"balanced_part", [Pure]> {
  let summary = "Where the call's documents put a part of `balanced`";
  let description = [{
    Gives the begin and the end of each of four ascending intervals.
    `-attn-expand-index-sets` leaves this op and `attn.document_span` for a back
    end to answer from the function's argument with `attn.documents`. Without
    one, each batch entry is one document.

    Any placement is right that gives each position to one part and each part
    its size, if all ranks and all calls with these documents find the same.
  }];
  let arguments = (ins
    Index:$extent, ConfinedAttr<I64Attr, [IntPositive]>:$parts, Index:$index);
  let results = (outs Variadic<Index>:$bounds);
  let assemblyFormat = "$index `among` $parts `of` $extent attr-dict `:` type($bounds)";
  let hasVerifier = 1;
}

def Attn_DocumentSpanOp : Attn_Op<"document_span", [Pure]> {
  let summary = "What the call's documents at one position span";
  let description = [{
    Gives the earliest begin and the latest end among the batch entries from
    `first_entry` up to `end_entry`, each of which has `length` positions.
  }];
  let arguments = (ins
    Index:$position, Index:$first_entry, Index:$end_entry, Index:$length);
  let results = (outs Index:$begin, Index:$end);
  let assemblyFormat = [{
    $position `in` ` ` `[` $first_entry `,` $end_entry `]` `of` $length attr-dict
  }];
}

def Attn_NeighborOp : Attn_NamedResultOp<"neighbor", Index, [
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The rank some places further around a ring";
  let description = [{
    The ring has the ranks that differ only along `axes`, in the order of the
    parts of a split over those. `hops` is not negative.
  }];
  let arguments = (ins
    FlatSymbolRefAttr:$mesh, StrArrayAttr:$axes, Index:$rank, Index:$hops);
  let assemblyFormat = "$mesh `over` $axes `of` $rank `by` $hops attr-dict";
  let hasFolder = 1;
}

def Attn_CountOp : Attn_NamedResultOp<"count", Index> {
  let summary = "The number of positions in a set";
  let arguments = (ins Attn_IndexSetType:$set);
  let assemblyFormat = "$set attr-dict";
  let hasFolder = 1;
}

def Attn_PositionOp : Attn_NamedResultOp<"position", Index> {
  let summary = "The global position of a local index";
  let description = [{
    ```mlir
    %local = linalg.index 2 : index
    %global = attn.position %rows[%local]
    ```
  }];
  let arguments = (ins Attn_IndexSetType:$set, Index:$index);
  let assemblyFormat = "$set `[` $index `]` attr-dict";
  let hasFolder = 1;
}

def Attn_CheckOp : Attn_Op<"check", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the call unless an extent is in range";
  let description = [{
    ```mlir
    attn.check "the batch of operand 1" %n in [%batch, %batch]
    ```

    Both bounds are inclusive. The message gives the subject and the numbers.
  }];
  let arguments = (ins StrAttr:$subject, Index:$value, Index:$low, Index:$high);
  let assemblyFormat = "$subject $value `in` ` ` `[` $low `,` $high `]` attr-dict";
  let hasCanonicalizeMethod = 1;
}

#endif // ATTN_DIALECT_ATTN_IR_INDEXSETOPS_TD
