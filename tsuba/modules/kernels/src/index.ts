// The kernel library. docs/library.md lists what each kernel takes.
// Each line names its exports, so that a program can leave out the lines that it does not use.

export { adamW } from "./adamw.js";
export { attentionBackward, causalAttentionBackward } from "./attention/backward.js";
export { type AttentionOptions, makeAttention } from "./attention/forward.js";
export { maskedAttention, maskedAttentionBackward } from "./attention/masked.js";
export {
  causalPackedAttention, packedAttention, packedAttentionBackward, packedAttentionWithLogSumExp,
} from "./attention/packed.js";
export { makeAttentionPair } from "./attention/passes.js";
export { attention, attentionWithLogSumExp, causalAttention, causalAttentionWithLogSumExp } from "./attention/plain.js";
export type { Rules as AttentionRules } from "./attention/rules.js";
export {
  blockReduce, blockScan, type Combined, greater, isPortable, lesser, type Operator, plus, type Scanned, scanWarps,
  WARP, warpReduce, warpScan,
} from "./collectives.js";
export { decode, makeDecode } from "./decode.js";
export { appendToPages, pagedDecode } from "./decoding/paged.js";
export { sample } from "./decoding/sample.js";
export { fill, makeFill } from "./fill.js";
export { histogram, makeHistogram } from "./histogram.js";
export {
  exactGelu, exactGeluBackward, swiglu, swigluBackward, tanhGelu, tanhGeluBackward,
} from "./layers/activations.js";
export { dropout } from "./layers/dropout.js";
export { embedding, embeddingBackward } from "./layers/embedding.js";
export { crossEntropy, crossEntropyInPlace, crossEntropyRescale, crossEntropyWithGradient } from "./layers/entropy.js";
export { residualLayerNorm, residualRmsNorm } from "./layers/residual.js";
export { rotary, rotaryBackward } from "./layers/rotary.js";
export {
  makeMoeAssign, makeMoeCombine, makeMoeDispatch, makeMoeTopK, moeAssign, moeCombine, moeDispatch, moeTopK,
} from "./moe.js";
export {
  layerNormBackward, makeRmsNormBackward, makeSumRows, residualLayerNormBackward, residualRmsNormBackward,
  rmsNormBackward, sumRows,
} from "./norm-gradients.js";
export { layerNorm, makeLayerNorm, makeRmsNorm, rmsNorm } from "./norms.js";
export { normalsFrom, philox, type RandomWords, uniformFrom } from "./random.js";
export { makeReduce, max, min, sum } from "./reduce.js";
export {
  blocksFor, forEachInGrid, forEachPiece, hasRuns, hasWholeGroups, leftIn, loadTile, placeOf, rowOf, type Run, runOf,
  sameShape, storeTile, type TileOptions, type Tiling, tilingOf, vectorWidth,
} from "./runs.js";
export { makeScan, makeTwoPassScan, scan, twoPassScan } from "./scan.js";
export { makeSoftmax, softmax, softmaxBackward } from "./softmax.js";
export { type KeyOrder, makeSort, sort } from "./sort.js";
export { makeTiledMatmul, tiledMatmul } from "./tiled-matmul.js";
export { makeTranspose, transpose } from "./transpose.js";
export { type Fusion, gelu, makeFusedMatmul, makeLinear, makeMatmul, type MatmulOptions } from "./matmul.js";
export { linear, linearGelu, matmul, skinnyMatmul, smallMatmul } from "./products/index.js";
export { linearCrossEntropy, linearCrossEntropyWithGradient } from "./products/training/entropy.js";
export { linearGeluWithSlopes, linearInputGradient, linearParameterGradients } from "./products/training/routines.js";
export { groupedLinear, groupedMatmul, groupedOuter } from "./products/grouped.js";
export { dequantizeInt4, int4Linear, quantizeInt4 } from "./products/int4.js";
export { fp8Linear, scaledLinear } from "./products/scaled.js";
export { quantizeFp8Blocks, quantizeFp8Groups, quantizeFp8Rows } from "./products/scaled-quantize.js";
