# matrix.yaml in containers, for a host without NVIDIA's container toolkit: the GPU's devices and the
# driver's folder are named here instead. Each image holds Python, NumPy, cuda-bindings and one release of
# TensorRT-RTX, and has /usr/local/nvidia/lib64 on LD_LIBRARY_PATH.

models:
  resnet50: {path: models/resnet50/model.onnx, inputs: models/resnet50/inputs.npz}
  encoder: {path: models/encoder/model.onnx, inputs: models/encoder/inputs.npz}

environments:
  rtx-1.4:
    backend: tensorrt-rtx
    image: "local/tensorrt-rtx:1.4"
    docker:
      devices: [/dev/nvidia0, /dev/nvidiactl, /dev/nvidia-uvm, /dev/nvidia-uvm-tools]
      volumes: ["/usr/local/nvidia:/usr/local/nvidia:ro"]
  rtx-1.5:
    backend: tensorrt-rtx
    image: "local/tensorrt-rtx:1.5"
    docker:
      devices: [/dev/nvidia0, /dev/nvidiactl, /dev/nvidia-uvm, /dev/nvidia-uvm-tools]
      volumes: ["/usr/local/nvidia:/usr/local/nvidia:ro"]
  rtx-1.6:
    backend: tensorrt-rtx
    image: "local/tensorrt-rtx:1.6"
    docker:
      devices: [/dev/nvidia0, /dev/nvidiactl, /dev/nvidia-uvm, /dev/nvidia-uvm-tools]
      volumes: ["/usr/local/nvidia:/usr/local/nvidia:ro"]

precisions: [fp32, tf32, fp16]
