"""Run by TensorFlow 2.13: writes models in each of its formats, with inputs and right outputs."""

import numpy as np
import tensorflow as tf

layers = tf.keras.layers
random = np.random.default_rng(0)


def save(model, feed, *names):
    for weight in model.weights:
        weight.assign(random.uniform(0.05 if "variance" in weight.name else -0.6, 0.6, weight.shape))
    for name in names:
        model.save(name)
        np.savez(f"{name}.inputs.npz", x=feed)
        np.savez(f"{name}.outputs.npz", y=model(feed))


x = tf.keras.Input((8, 8, 3), name="x")
shared = layers.Dense(4)
inner = tf.keras.Sequential(
    [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.Dense(4), layers.Dense(4)]
)
features = tf.nn.relu6(layers.DepthwiseConv2D(3)(inner(x)) + 3)
model = tf.keras.Model(x, layers.Dense(2, name="y")(shared(layers.Dense(4)(shared(features)))))
save(model, random.random((2, 8, 8, 3), np.float32), "nested.keras", "nested.h5", "nested")

# Layers of one shape would load in any order, and more than ten do not sort as text does.
alike = [layers.Dense(4, activation="tanh") for _ in range(12)]
model = tf.keras.Sequential([tf.keras.Input((4,), name="x"), *alike, layers.Dense(4, name="y")])
model.compile("adam", "mse", metrics=["mae"])
feed = random.random((2, 4), np.float32)
model.fit(feed, feed, verbose=0)
save(model, feed, "trained.keras")

x = tf.keras.Input((5,), dtype="int32", name="x")
tokens = layers.Embedding(10, 4)(x)
tokens = layers.LayerNormalization()(layers.MultiHeadAttention(2, 2)(tokens, tokens))
tokens = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(tokens)
model = tf.keras.Model(x, layers.Dense(2, name="y")(layers.GRU(3)(tokens)))
save(model, random.integers(0, 10, (2, 5), np.int32), "text.keras")
