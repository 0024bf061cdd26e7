"""Writes SavedModels that TensorFlow runs on a GPU without cuDNN or cuBLAS.

TF-TRT runs a model natively to learn its shapes and to calibrate it, so these need the least of a host.
"""

import numpy as np
import tensorflow as tf

random = np.random.default_rng(0)
CHANNELS = 32
LAYERS = [(random.normal(0, 0.4, (3, 3, CHANNELS, 1)), random.normal(0, 0.1, CHANNELS)) for _ in range(2)]
IMAGE = tf.TensorSpec([None, 16, 16, CHANNELS], tf.float32, "image")


def features(image):
    for kernel, bias in LAYERS:
        image = tf.nn.depthwise_conv2d(image, np.float32(kernel), [1, 1, 1, 1], "SAME")
        image = tf.nn.relu(tf.nn.bias_add(image, np.float32(bias)))
    return {"features": image}


def features_of_the_first(image, count):
    """The engine's batch depends on the data, as that of a detector's second stage does."""
    return features(tf.strided_slice(image, [0], count))


def save(name, function, *inputs):
    module = tf.Module()
    module.serve = tf.function(function, input_signature=inputs, autograph=False)
    tf.saved_model.save(module, name, signatures=module.serve)


save("depthwise", features, IMAGE)
save("two_stages", features_of_the_first, IMAGE, tf.TensorSpec([1], tf.int32, "count"))
