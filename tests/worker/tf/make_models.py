"""Run by TensorFlow's environment: writes models as people save them, each with inputs and right outputs."""

import os
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

os.chdir(sys.argv[1])
keras.utils.set_random_seed(0)
random = np.random.default_rng(0)


def normal(*shape):
    return random.normal(size=shape).astype(np.float32)


def record(name, inputs, outputs):
    np.savez(f"{name}.inputs.npz", **inputs)
    np.savez(f"{name}.outputs.npz", **outputs)


def freeze(name, make):
    with tf.Graph().as_default() as graph:
        make()
    Path(name).write_bytes(graph.as_graph_def().SerializeToString())


# Neither the inputs nor the outputs are in alphabetical order.
wide, ids = keras.Input((4,), name="wide"), keras.Input((3,), dtype="int32", name="Ids")
embedded = keras.layers.Flatten()(keras.layers.Embedding(10, 2)(ids))
hidden = keras.layers.Dropout(0.5)(keras.layers.Concatenate()([wide, embedded]))
heads = [keras.layers.Dense(2, name="score")(hidden), keras.layers.Dense(2, name="angle")(hidden)]
model = keras.Model([wide, ids], heads)
model.save("heads.keras")
inputs = {"wide": normal(2, 4), "Ids": np.array([[1, 2, 3], [9, 0, 4]], np.int32)}
record("heads.keras", inputs, dict(zip(["score", "angle"], model(list(inputs.values())), strict=True)))

layers = [keras.Input((4,), name="x"), keras.layers.BatchNormalization(), keras.layers.Dense(3, name="y")]
model = keras.Sequential(layers)
model.save("sequential.h5")
model.save_weights("only.weights.h5")
x = normal(2, 4)
record("sequential.h5", {"x": x}, {"y": model(x)})

model = keras.Sequential([keras.Input((4,)), keras.layers.Lambda(lambda x: x * 2)])
model.save("lambda.h5")

kernel, image = normal(3, 3, 2, 4), normal(1, 2, 6, 6)


def channels_first():
    source = tf.compat.v1.placeholder(tf.float32, [None, 2, 6, 6], "net/Input")
    with tf.device("/GPU:0"):
        tf.nn.relu(tf.nn.conv2d(source, kernel, 1, "SAME", data_format="NCHW"), name="net/Relu")


freeze("frozen.pb", channels_first)
result = tf.transpose(tf.nn.relu(tf.nn.conv2d(image.transpose(0, 2, 3, 1), kernel, 1, "SAME")), [0, 3, 1, 2])
record("frozen.pb", {"net/Input": image}, {"net/Relu": result})


def two_ends():
    source = tf.compat.v1.placeholder(tf.float32, [2, 4], "x")
    tf.tanh(source, name="left")
    tf.math.digamma(source, name="right")  # tf2onnx has no rule for it.


freeze("two_ends.pb", two_ends)
record("two_ends.pb", {"x": np.abs(x)}, {"right": tf.math.digamma(np.abs(x))})

module = tf.Module()
module.scale = tf.Variable(3.0)
specs = [tf.TensorSpec([None, 4], tf.float32, "x"), tf.TensorSpec([None, 1], tf.float32, "unused")]
module.scaled = tf.function(lambda x, unused: {"y": x * module.scale}, input_signature=specs, autograph=False)
tf.saved_model.save(module, "signatures", signatures={"scaled": module.scaled})
record("signatures", {"x": x, "unused": normal(2, 1)}, {"y": x * 3})
