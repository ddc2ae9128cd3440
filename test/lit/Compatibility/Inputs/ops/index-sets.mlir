module {
  attn.mesh @mesh <a = 2, b = 2>
  func.func @index_sets(%arg0: index) -> !attn.index_set attributes {split = #attn.split<{b, a} striped 4>} {
    %rank = attn.rank
    %range = attn.range %arg0
    %part = attn.part @mesh {a} weights [3, 1] of %arg0 on %rank
    %groups = attn.groups %part by 4
    %count = attn.count %groups
    %run = attn.run start %rank block %count stride %arg0 count %count
    attn.check "the batch" %count in [%rank, %arg0]
    return %run : !attn.index_set
  }
}

