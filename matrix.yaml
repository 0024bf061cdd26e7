# Can these models move to a newer TensorRT? `make matrix` answers in reports/latest/report.html.

models:
  minilm:
    path: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
    inputs: examples/minilm/inputs.npz  # real sentences, tokenised
    metrics: [cosine]
  tiny-cnn:
    path: examples/tensorflow/tiny_cnn  # a SavedModel; without `inputs` it gets synthetic ones

environments:
  # Each release stands for the newest NGC image of it that suits this host. `optional` skips those that
  # the host cannot run, and the first that is left is the baseline. `trtmatrix plan` shows the outcome.
  trt-8: {tensorrt: "8", optional: true}
  trt-10.8: {tensorrt: "10.8", optional: true}  # the first that runs on an RTX 50
  trt-10: {tensorrt: "10", optional: true}
  trt-11: {tensorrt: "11", optional: true}
  tf-trt: {backend: tftrt, tensorrt: "8", optional: true, gates: {latency: off}}
  # Two CPU releases, so that there is something to compare on any machine.
  ort-1.30: {backend: onnxruntime, packages: ["onnxruntime==1.30.0"], gates: {latency: off}}
  ort-1.32: {backend: onnxruntime, packages: ["onnxruntime==1.32.0"], gates: {latency: off}}

precisions: [fp32, tf32, fp16]
gates: {latency: 5%}  # a release that is slower by more than this fails
