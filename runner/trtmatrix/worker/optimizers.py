"""Options under `build:` that concern the graph and its optimisers, and so are none of trtexec's."""

from __future__ import annotations

_FRAMEWORKS = ("onnxruntime", "tensorflow", "tftrt")
GRAPH_OPTIONS = {
    "extra_outputs": ("tensorrt", "tensorrt-rtx", "onnxruntime"),
    "graph_optimization": _FRAMEWORKS,
    "disabled_optimizers": _FRAMEWORKS,
    "deterministic": _FRAMEWORKS,
}
"""With the backends that take each."""

ONNX_RUNTIME = """
    EliminateIdentity EliminateSlice EliminateDropout UnsqueezeElimination ExpandElimination CastElimination
    CastChainElimination PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip GemmSumFusion
    GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion
    MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite ReluQuantRewrite
    DoubleQDQPairsRemover ConstantSharing CommonSubexpressionElimination ConstantFolding MatMulAddFusion
    ReshapeFusion QDQPropagationTransformer WeightBiasQuantization TransposeOptimizer
    TransposeOptimizer_CPUExecutionProvider QDQS8ToU8Transformer QDQSelectorActionTransformer
    GemmActivationFusion MatMulIntegerToFloatFusion DynamicQuantizeMatMulFusion ConvActivationFusion
    GeluFusion GeluFusionL1 GeluFusionL2 LayerNormFusion LayerNormFusionL1 LayerNormFusionL2
    SimplifiedLayerNormFusion AttentionFusion EmbedLayerNormFusion GatherSliceToSplitFusion
    GatherToSliceFusion MatmulTransposeFusion BiasGeluFusion GroupQueryAttentionFusion SkipLayerNormFusion
    FastGeluFusion QuickGeluFusion BiasSoftmaxFusion BiasDropoutFusion MatMulScaleFusion
    MatMulActivationFusion MatMulNBitsFusion QDQFinalCleanupTransformer NchwcTransformer NhwcTransformer
    ConvAddActivationFusion FuseFp16InitializerToFp32NodeTransformer
""".split()  # noqa: SIM905
GRAPPLER = """
    remapping layout_optimizer arithmetic_optimization constant_folding shape_optimization
    dependency_optimization loop_optimization function_optimization
""".split()  # noqa: SIM905


def optimizers_of(backend: str) -> list[str]:
    """Both runtimes pass over a name that they lack, without a word."""
    return ONNX_RUNTIME if backend == "onnxruntime" else GRAPPLER if backend in _FRAMEWORKS else []
