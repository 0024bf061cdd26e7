<?xml version="1.0" encoding="utf-8"?>
<testsuites name="trtmatrix" time="298.731" tests="24" failures="7" errors="1" skipped="0">
  <testsuite name="trt-8.6" timestamp="2027-01-04T18:35:29" tests="6" failures="0" errors="0" skipped="0">
    <testcase classname="trt-8.6" name="resnet50/trt-8.6/fp32/default" />
    <testcase classname="trt-8.6" name="resnet50/trt-8.6/tf32/default" />
    <testcase classname="trt-8.6" name="resnet50/trt-8.6/fp16/default" />
    <testcase classname="trt-8.6" name="encoder/trt-8.6/fp32/default" />
    <testcase classname="trt-8.6" name="encoder/trt-8.6/tf32/default" />
    <testcase classname="trt-8.6" name="encoder/trt-8.6/fp16/default" />
  </testsuite>
  <testsuite name="rtx-1.4" timestamp="2027-01-04T18:35:29" tests="6" failures="2" errors="0" skipped="0">
    <testcase classname="rtx-1.4" name="resnet50/rtx-1.4/fp32/default">
      <failure type="failed" message="Loading failed: the engine gives no execution context with TF32 turned off: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78).">fail: failed: Loading failed: the engine gives no execution context with TF32 turned off: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78).

Internal Error: MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed.
[TensorRT] ERROR: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78)
Traceback (most recent call last):
  File "serve.py", line 163, in main
    reply = {"result": getattr(requests, name)(**arguments)}
                       ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "serve.py", line 69, in load
    self._context = self._engine.context()
                    ^^^^^^^^^^^^^^^^^^^^^^
  File "engine.py", line 54, in context
    context = ExecutionContext(self._create_context, self._device)
              ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "context.py", line 30, in __init__
    self.native = create()
                  ^^^^^^^^
  File "engine.py", line 132, in _create_context
    raise RuntimeError(failure(f"the engine gives no execution context{strict}", errors))
RuntimeError: the engine gives no execution context with TF32 turned off: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78)</failure>
    </testcase>
    <testcase classname="rtx-1.4" name="resnet50/rtx-1.4/tf32/default" />
    <testcase classname="rtx-1.4" name="resnet50/rtx-1.4/fp16/default" />
    <testcase classname="rtx-1.4" name="encoder/rtx-1.4/fp32/default">
      <failure type="failed" message="Loading failed: the engine gives no execution context with TF32 turned off: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78).">fail: failed: Loading failed: the engine gives no execution context with TF32 turned off: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78).

Internal Error: MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed.
[TensorRT] ERROR: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78)
Traceback (most recent call last):
  File "serve.py", line 163, in main
    reply = {"result": getattr(requests, name)(**arguments)}
                       ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "serve.py", line 69, in load
    self._context = self._engine.context()
                    ^^^^^^^^^^^^^^^^^^^^^^
  File "engine.py", line 54, in context
    context = ExecutionContext(self._create_context, self._device)
              ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "context.py", line 30, in __init__
    self.native = create()
                  ^^^^^^^^
  File "engine.py", line 132, in _create_context
    raise RuntimeError(failure(f"the engine gives no execution context{strict}", errors))
RuntimeError: the engine gives no execution context with TF32 turned off: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78)</failure>
    </testcase>
    <testcase classname="rtx-1.4" name="encoder/rtx-1.4/tf32/default" />
    <testcase classname="rtx-1.4" name="encoder/rtx-1.4/fp16/default" />
  </testsuite>
  <testsuite name="rtx-1.5" timestamp="2027-01-04T18:35:29" tests="6" failures="2" errors="0" skipped="0">
    <testcase classname="rtx-1.5" name="resnet50/rtx-1.5/fp32/default">
      <system-out>warning: fixed: It now runs, and is right, judged against ONNX Runtime 1.32.0 on the CPU, unoptimised. Nothing was compared with rtx-1.4, which cannot run it: Loading failed: the engine gives no execution context with TF32 turned off: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78).</system-out>
    </testcase>
    <testcase classname="rtx-1.5" name="resnet50/rtx-1.5/tf32/default" />
    <testcase classname="rtx-1.5" name="resnet50/rtx-1.5/fp16/default" />
    <testcase classname="rtx-1.5" name="encoder/rtx-1.5/fp32/default">
      <system-out>warning: fixed: It now runs, and is right, judged against ONNX Runtime 1.32.0 on the CPU, unoptimised. Nothing was compared with rtx-1.4, which cannot run it: Loading failed: the engine gives no execution context with TF32 turned off: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78).</system-out>
    </testcase>
    <testcase classname="rtx-1.5" name="encoder/rtx-1.5/tf32/default">
      <failure type="slower" message="Takes 1.156× (97.5% interval 1.077 to 1.242) the time of rtx-1.4, 0.675 ms against 0.584 ms, beyond the allowance of 5%. At /0/Mul_1, /0/Mul, /0/Add_1 and 41 more.">fail: slower: Takes 1.156× (97.5% interval 1.077 to 1.242) the time of rtx-1.4, 0.675 ms against 0.584 ms, beyond the allowance of 5%. At /0/Mul_1, /0/Mul, /0/Add_1 and 41 more.</failure>
    </testcase>
    <testcase classname="rtx-1.5" name="encoder/rtx-1.5/fp16/default">
      <failure type="slower" message="Takes 1.145× (97.5% interval 1.103 to 1.190) the time of rtx-1.4, 0.288 ms against 0.251 ms, beyond the allowance of 5%. At /0/self_attn/Reshape_7, /0/self_attn/Transpose_5, /0/self_attn/Mul_1 and 45 more.">fail: slower: Takes 1.145× (97.5% interval 1.103 to 1.190) the time of rtx-1.4, 0.288 ms against 0.251 ms, beyond the allowance of 5%. At /0/self_attn/Reshape_7, /0/self_attn/Transpose_5, /0/self_attn/Mul_1 and 45 more.</failure>
    </testcase>
  </testsuite>
  <testsuite name="rtx-1.6" timestamp="2027-01-04T18:35:29" tests="6" failures="3" errors="1" skipped="0">
    <testcase classname="rtx-1.6" name="resnet50/rtx-1.6/fp32/default">
      <system-out>warning: fixed: It now runs, and is right, judged against ONNX Runtime 1.32.0 on the CPU, unoptimised. Nothing was compared with rtx-1.4, which cannot run it: Loading failed: the engine gives no execution context with TF32 turned off: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78).</system-out>
    </testcase>
    <testcase classname="rtx-1.6" name="resnet50/rtx-1.6/tf32/default">
      <failure type="inaccurate" message="Output 'output' is off by 0.014 in relative L2 (limit 0.011) and by up to 1.7 (limit 1.4). The worst is at [0, 422] in inputs.npz. Judged against ONNX Runtime 1.32.0 on the CPU, unoptimised.">fail: inaccurate: Output 'output' is off by 0.014 in relative L2 (limit 0.011) and by up to 1.7 (limit 1.4). The worst is at [0, 422] in inputs.npz. Judged against ONNX Runtime 1.32.0 on the CPU, unoptimised.
fail: nondeterministic: 53 runs of one engine on one input gave 50 different results (4, 1, 1, 1, 1, 1, 1, 1, ...), up to 1.2 apart, more than rounding explains. It showed in 4 of 4 processes. rtx-1.4 gave one result in 65 runs.</failure>
    </testcase>
    <testcase classname="rtx-1.6" name="resnet50/rtx-1.6/fp16/default">
      <error type="undecided" message="Latency is inconclusive. 1.044× (97.5% interval 1.035 to 1.053) the time of rtx-1.4, 0.615 ms against 0.589 ms, after 3 rounds: it sits at the allowance itself." />
    </testcase>
    <testcase classname="rtx-1.6" name="encoder/rtx-1.6/fp32/default">
      <system-out>warning: fixed: It now runs, and is right, judged against ONNX Runtime 1.32.0 on the CPU, unoptimised. Nothing was compared with rtx-1.4, which cannot run it: Loading failed: the engine gives no execution context with TF32 turned off: ICudaEngine::createExecutionContext: Error Code 1: Myelin ([myelin_graph.h:1250: attachExceptionMsgToGraph] MyelinCheckException: cudnn_graph_utils.h:405: CHECK(false) failed. cuDNN graph compilation failed. In MyelinGraphContext at /_src/runtime/myelin/graphContext.cpp:78).</system-out>
    </testcase>
    <testcase classname="rtx-1.6" name="encoder/rtx-1.6/tf32/default">
      <failure type="slower" message="Takes 1.134× (97.5% interval 1.054 to 1.221) the time of rtx-1.4, 0.662 ms against 0.583 ms, beyond the allowance of 5%.">fail: slower: Takes 1.134× (97.5% interval 1.054 to 1.221) the time of rtx-1.4, 0.662 ms against 0.583 ms, beyond the allowance of 5%.</failure>
    </testcase>
    <testcase classname="rtx-1.6" name="encoder/rtx-1.6/fp16/default">
      <failure type="slower" message="Takes 1.146× (97.5% interval 1.125 to 1.168) the time of rtx-1.4, 0.288 ms against 0.251 ms, beyond the allowance of 5%. At /0/self_attn/Reshape_7, /0/self_attn/Transpose_5, /0/self_attn/Mul_1 and 45 more.">fail: slower: Takes 1.146× (97.5% interval 1.125 to 1.168) the time of rtx-1.4, 0.288 ms against 0.251 ms, beyond the allowance of 5%. At /0/self_attn/Reshape_7, /0/self_attn/Transpose_5, /0/self_attn/Mul_1 and 45 more.</failure>
    </testcase>
  </testsuite>
</testsuites>
