# TensorRT 8.6 and three TensorRT-RTX releases in local images, on a host without NVIDIA's container toolkit:
# the GPU's devices and the driver's folder are named here instead. Each image holds Python, NumPy, a CUDA
# binding and one release, and has /usr/local/nvidia/lib64 on LD_LIBRARY_PATH.

models:
  resnet50: {path: models/resnet50/model.onnx, inputs: models/resnet50/inputs.npz}
  encoder: {path: models/encoder/model.onnx, inputs: models/encoder/inputs.npz}

environments:
  trt-8.6:
    backend: tensorrt
    image: "local/tensorrt:8.6"
    docker: &gpu
      devices: [/dev/nvidia0, /dev/nvidiactl, /dev/nvidia-uvm, /dev/nvidia-uvm-tools]
      volumes: ["/usr/local/nvidia:/usr/local/nvidia:ro"]
  rtx-1.4:
    backend: tensorrt-rtx
    image: "local/tensorrt-rtx:1.4"
    docker: *gpu
    gates: {latency: 50%}  # It picks kernels by rule, and gives up some speed for builds of a second.
  rtx-1.5: {backend: tensorrt-rtx, image: "local/tensorrt-rtx:1.5", docker: *gpu, baseline: rtx-1.4}
  rtx-1.6: {backend: tensorrt-rtx, image: "local/tensorrt-rtx:1.6", docker: *gpu, baseline: rtx-1.4}

precisions: [fp32, tf32, fp16]
