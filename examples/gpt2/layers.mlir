// The parts of GPT-2, on whole tensors. model.py adds the types and @main.

#same = affine_map<(b, s, e) -> (b, s, e)>
#token = affine_map<(b, s, e) -> (b, s)>
#feature = affine_map<(b, s, e) -> (e)>
#entry = affine_map<(b, s, e) -> (b)>

func.func private @sizes(%tokens: !tokens) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %batch = tensor.dim %tokens, %c0 : !tokens
  %length = tensor.dim %tokens, %c1 : !tokens
  return %batch, %length : index, index
}

func.func private @embed(%b: index, %s: index, %tokens: !tokens, %starts: !counts, %words: !words,
                         %places: !places) -> !x {
  %empty = tensor.empty(%b, %s) : !x
  %x = linalg.generic {indexing_maps = [#token, #entry, #same], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%tokens, %starts : !tokens, !counts) outs(%empty : !x) {
  ^bb0(%token: i32, %start: i32, %_: f32):
    %offset = linalg.index 1 : index
    %e = linalg.index 2 : index
    %row = arith.index_cast %token : i32 to index
    %first = arith.index_cast %start : i32 to index
    %position = arith.addi %first, %offset : index
    %word = tensor.extract %words[%row, %e] : !words
    %place = tensor.extract %places[%position, %e] : !places
    %sum = arith.addf %word, %place : f32
    linalg.yield %sum : f32
  } -> !x
  return %x : !x
}

// How many rows of the cache are in use once %s more are written.
func.func private @advance(%b: index, %s: index, %starts: !counts) -> !counts {
  %count = arith.index_cast %s : index to i32
  %counts = tensor.splat %count[%b] : !counts
  %ends = arith.addi %starts, %counts : !counts
  return %ends : !counts
}

func.func private @norm(%b: index, %s: index, %x: !x, %gain: !e, %bias: !e) -> !x {
  %zero = arith.constant 0.0 : f32
  %epsilon = arith.constant $epsilon : f32
  %width = arith.constant $width.0 : f32
  %zeros = tensor.splat %zero[%b, %s] : tensor<?x?xf32>
  %sums = linalg.reduce { arith.addf } ins(%x : !x) outs(%zeros : tensor<?x?xf32>) dimensions = [2]
  %squares = linalg.generic {indexing_maps = [#same, #token, #token], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %sums : !x, tensor<?x?xf32>) outs(%zeros : tensor<?x?xf32>) {
  ^bb0(%value: f32, %sum: f32, %total: f32):
    %mean = arith.divf %sum, %width : f32
    %centred = arith.subf %value, %mean : f32
    %square = arith.mulf %centred, %centred : f32
    %next = arith.addf %total, %square : f32
    linalg.yield %next : f32
  } -> tensor<?x?xf32>
  %empty = tensor.empty(%b, %s) : !x
  %y = linalg.generic {indexing_maps = [#same, #token, #token, #feature, #feature, #same],
                       iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x, %sums, %squares, %gain, %bias : !x, tensor<?x?xf32>, tensor<?x?xf32>, !e, !e) outs(%empty : !x) {
  ^bb0(%value: f32, %sum: f32, %square: f32, %g: f32, %offset: f32, %_: f32):
    %mean = arith.divf %sum, %width : f32
    %variance = arith.divf %square, %width : f32
    %padded = arith.addf %variance, %epsilon : f32
    %scale = math.rsqrt %padded : f32
    %centred = arith.subf %value, %mean : f32
    %unit = arith.mulf %centred, %scale : f32
    %scaled = arith.mulf %unit, %g : f32
    %result = arith.addf %scaled, %offset : f32
    linalg.yield %result : f32
  } -> !x
  return %y : !x
}

func.func private @to_heads(%b: index, %s: index, %x: !x, %weight: !ehd, %bias: !hd) -> !heads {
  %empty = tensor.empty(%b, %s) : !rows
  %start = linalg.broadcast ins(%bias : !hd) outs(%empty : !rows) dimensions = [0, 1]
  %rows = linalg.contract indexing_maps = [affine_map<(b, s, h, d, e) -> (b, s, e)>, affine_map<(b, s, h, d, e) -> (e, h, d)>,
                                           affine_map<(b, s, h, d, e) -> (b, s, h, d)>]
      ins(%x, %weight : !x, !ehd) outs(%start : !rows) -> !rows
  %turned = tensor.empty(%b, %s) : !heads
  %heads = linalg.transpose ins(%rows : !rows) outs(%turned : !heads) permutation = [0, 2, 1, 3]
  return %heads : !heads
}

func.func private @from_heads(%b: index, %s: index, %heads: !heads, %weight: !hde, %bias: !e) -> !x {
  %turned = tensor.empty(%b, %s) : !rows
  %rows = linalg.transpose ins(%heads : !heads) outs(%turned : !rows) permutation = [0, 2, 1, 3]
  %empty = tensor.empty(%b, %s) : !x
  %start = linalg.broadcast ins(%bias : !e) outs(%empty : !x) dimensions = [0, 1]
  %x = linalg.contract indexing_maps = [affine_map<(b, s, e, h, d) -> (b, s, h, d)>, affine_map<(b, s, e, h, d) -> (h, d, e)>,
                                        affine_map<(b, s, e, h, d) -> (b, s, e)>]
      ins(%rows, %weight : !rows, !hde) outs(%start : !x) -> !x
  return %x : !x
}

#product = [affine_map<(b, s, o, i) -> (b, s, i)>, affine_map<(b, s, o, i) -> (i, o)>, affine_map<(b, s, o, i) -> (b, s, o)>]

func.func private @mlp(%b: index, %s: index, %x: !x, %up: !ef, %up_bias: !f, %down: !fe, %down_bias: !e) -> !x {
  %empty = tensor.empty(%b, %s) : !wide
  %start = linalg.broadcast ins(%up_bias : !f) outs(%empty : !wide) dimensions = [0, 1]
  %wide = linalg.contract indexing_maps = #product ins(%x, %up : !x, !ef) outs(%start : !wide) -> !wide
  // GELU, in its approximation by tanh.
  %active = linalg.map ins(%wide : !wide) outs(%empty : !wide) (%value: f32, %_: f32) {
    %half = arith.constant 0.5 : f32
    %linear = arith.constant 0.7978845608 : f32
    %cubic = arith.constant 0.0356774081 : f32
    %square = arith.mulf %value, %value : f32
    %slope = math.fma %square, %cubic, %linear : f32
    %inner = arith.mulf %value, %slope : f32
    %tanh = math.tanh %inner : f32
    %gate = math.fma %tanh, %half, %half : f32
    %result = arith.mulf %value, %gate : f32
    linalg.yield %result : f32
  }
  %narrow = tensor.empty(%b, %s) : !x
  %offset = linalg.broadcast ins(%down_bias : !e) outs(%narrow : !x) dimensions = [0, 1]
  %y = linalg.contract indexing_maps = #product ins(%active, %down : !wide, !fe) outs(%offset : !x) -> !x
  return %y : !x
}

func.func private @layer(
    %b: index, %s: index, %x: !x, %starts: !counts, %ends: !counts, %keys: !cache, %values: !cache,
    %gain1: !e, %bias1: !e, %wq: !ehd, %bq: !hd, %wk: !ehd, %bk: !hd, %wv: !ehd, %bv: !hd, %wo: !hde, %bo: !e,
    %gain2: !e, %bias2: !e, %up: !ef, %up_bias: !f, %down: !fe, %down_bias: !e) -> (!x, !cache, !cache) {
  %normed = call @norm(%b, %s, %x, %gain1, %bias1) : (index, index, !x, !e, !e) -> !x
  %q = call @to_heads(%b, %s, %normed, %wq, %bq) : (index, index, !x, !ehd, !hd) -> !heads
  %k = call @to_heads(%b, %s, %normed, %wk, %bk) : (index, index, !x, !ehd, !hd) -> !heads
  %v = call @to_heads(%b, %s, %normed, %wv, %bv) : (index, index, !x, !ehd, !hd) -> !heads
  %new_keys = attn.update_cache %keys, %k at %starts : !cache, !heads, !counts
  %new_values = attn.update_cache %values, %v at %starts : !cache, !heads, !counts
  %heads, %lse = attn.sdpa %q, %new_keys, %new_values key_lengths(%ends : !counts) {mask = #attn.mask<causal, bottom_right>}
      : (!heads, !cache, !cache) -> (!heads, !lse)
  %attended = call @from_heads(%b, %s, %heads, %wo, %bo) : (index, index, !heads, !hde, !e) -> !x
  %middle = arith.addf %x, %attended : !x
  %again = call @norm(%b, %s, %middle, %gain2, %bias2) : (index, index, !x, !e, !e) -> !x
  %mixed = call @mlp(%b, %s, %again, %up, %up_bias, %down, %down_bias) : (index, index, !x, !ef, !f, !fe, !e) -> !x
  %y = arith.addf %middle, %mixed : !x
  return %y, %new_keys, %new_values : !x, !cache, !cache
}

// The logits after the last of each entry's %counts tokens. What follows that is padding.
func.func private @predict(%b: index, %s: index, %x: !x, %counts: !counts, %gain: !e, %bias: !e, %words: !words) -> !logits {
  %zero = arith.constant 0.0 : f32
  %normed = call @norm(%b, %s, %x, %gain, %bias) : (index, index, !x, !e, !e) -> !x
  %zeros = tensor.splat %zero[%b] : !last
  %last = linalg.generic {indexing_maps = [#same, #entry, affine_map<(b, s, e) -> (b, e)>],
                          iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%normed, %counts : !x, !counts) outs(%zeros : !last) {
  ^bb0(%value: f32, %count: i32, %kept: f32):
    %position = linalg.index 1 : index
    %end = arith.index_cast %count : i32 to index
    %is_token = arith.cmpi slt, %position, %end : index
    %next = arith.select %is_token, %value, %kept : f32
    linalg.yield %next : f32
  } -> !last
  %start = tensor.splat %zero[%b] : !logits
  %logits = linalg.contract indexing_maps = [affine_map<(b, w, e) -> (b, e)>, affine_map<(b, w, e) -> (w, e)>, affine_map<(b, w, e) -> (b, w)>]
      ins(%last, %words : !last, !words) outs(%start : !logits) -> !logits
  return %logits : !logits
}
