"""Small random convolutional graphs, with every operator that windows pass through."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class RandomGraph:
    def __init__(self, seed, channels_last=False):
        self.rng = rng = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        height, width = rng.integers(33, 70, 2).tolist()
        self.input_shape = (1, height, width, 3) if channels_last else (1, 3, height, width)
        self.value, self.shape = "x", (3, height, width)
        if channels_last:
            self.value = self.op("Transpose", "x", perm=[0, 3, 1, 2])

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def convolve(self, channels, kernel, group=1, **attributes):
        shape = (channels, self.shape[0] // group, *kernel)
        weights = self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        bias = self.rng.normal(size=channels) / 4
        return self.op("Conv", self.value, weights, bias, group=group, **attributes)

    def sliding(self, kernel, ceil=False):
        """Random strides, dilations and asymmetric padding, and the size that they give."""
        strides = [self.pick(1, 1, 2, 3) if n > 20 else 1 for n in self.shape[1:]]
        dilations = [self.pick(1, 1, 2) if n > 12 else 1 for n in self.shape[1:]]
        pads = [int(self.rng.integers(k)) for k in kernel * 2]
        size = []
        for axis, n in enumerate(self.shape[1:]):
            room = n + pads[axis] + pads[axis + 2] - (kernel[axis] - 1) * dilations[axis] - 1
            count = (-(-room // strides[axis]) if ceil else room // strides[axis]) + 1
            size.append(count - (ceil and (count - 1) * strides[axis] >= n + pads[axis]))
        return {"strides": strides, "dilations": dilations, "pads": pads}, size

    def conv(self):
        kernel = [self.pick(1, 2, 3, 3, 4) for _ in "hw"]
        group = self.pick(1, 1, self.shape[0], 2 - self.shape[0] % 2)
        channels = group if group > 2 else self.pick(4, 6, 16, 24, 32)
        attributes, size = self.sliding(kernel)
        self.value = self.convolve(channels, kernel, group, **attributes)
        self.shape = (channels, *size)

    def same_conv(self):
        stride, padding = self.pick(1, 2), self.pick("SAME_UPPER", "SAME_LOWER")
        self.value = self.convolve(16, (4, 3), strides=[stride] * 2, auto_pad=padding)
        self.shape = (16, *(-(-n // stride) for n in self.shape[1:]))

    def max_pool(self):
        ceil = self.pick(0, 1)
        attributes, size = self.sliding([3, 2], ceil)
        self.value = self.op(
            "MaxPool", self.value, kernel_shape=[3, 2], ceil_mode=ceil, **attributes
        )
        self.shape = (self.shape[0], *size)

    def average_pool(self):
        attributes = {
            "kernel_shape": [3, 3],
            "pads": [1] * 4,
            "count_include_pad": self.pick(0, 1, 1),
        }
        self.value = self.op("AveragePool", self.value, **attributes)

    def residual(self):
        branch = self.convolve(self.shape[0], (3, 3), pads=self.pick([1] * 4, [2, 0, 0, 2]))
        self.value = self.op("Relu", self.op("Add", branch, self.value))

    def activation(self):
        gate = self.op(self.pick("Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid"), self.value)
        scale = self.rng.normal(size=(self.shape[0], 1, 1))
        self.value = self.op("Add", self.op("Mul", self.op("Sigmoid", gate), self.value), scale)

    def split_and_concat(self):
        channels, *size = self.shape
        half = channels // 2
        self.value, rest = self.op("Split", self.value, [half, channels - half], outputs=2, axis=1)
        self.shape = (half, *size)
        self.value = self.op("Concat", rest, self.convolve(16, (3, 3), pads=[1] * 4), axis=1)
        self.shape = (channels - half + 16, *size)

    def upsample(self):
        factors = self.pick((2, 2), (1, 3), (2, 1))
        self.shape = (self.shape[0], *(int(n) for n in np.multiply(self.shape[1:], factors)))
        target = self.pick([[1.0, 1.0, *factors]], ["", [1, *self.shape]])
        floor = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        self.value = self.op("Resize", self.value, "", *target, **self.pick(floor, {}))

    def pad(self):
        top, left, bottom, right = self.rng.integers(-1, 4, 4).tolist()
        pads = [0, 0, top, left, 0, 0, bottom, right]
        self.value = self.op("Pad", self.value, pads, self.pick(0.0, 0.7))
        self.shape = (self.shape[0], self.shape[1] + top + bottom, self.shape[2] + left + right)

    def strided_slice(self):
        starts, steps = self.rng.integers(0, 3, 2).tolist(), self.rng.integers(1, 3, 2).tolist()
        self.value = self.op("Slice", self.value, starts, [-1, 999], [2, -1], steps)
        channels, height, width = self.shape
        rows, columns = range(starts[0], height - 1, steps[0]), range(starts[1], width, steps[1])
        self.shape = (channels, len(rows), len(columns))

    def quantised_conv(self):
        def requantise(value, zero):
            scale, zero = self.constant(0.05), self.constant(np.uint8(zero))
            return self.op(
                "DequantizeLinear", self.op("QuantizeLinear", value, scale, zero), scale, zero
            )

        integers = self.rng.integers(-60, 60, (8, self.shape[0], 3, 3), np.int8)
        weights = self.op("DequantizeLinear", integers, 0.004, np.int8(0))
        self.value = requantise(
            self.op("Conv", requantise(self.value, 100), weights, pads=[1] * 4), 128
        )
        self.shape = (8, *self.shape[1:])

    def sees_everything(self):
        """Operators, and uses of local operators, that no window may pass through."""
        kind = self.pick("pool", "map", "reflect", "linear", "rows")
        if kind == "pool":
            self.value = self.op("Mul", self.value, self.op("GlobalAveragePool", self.value))
        elif kind == "map":
            self.value = self.op(
                "Add", self.value, self.rng.normal(size=self.shape[self.pick(1, 2) :])
            )
        elif kind == "reflect":
            self.value = self.op("Pad", self.value, [0, 0, 2, 2, 0, 0, 2, 2], mode="reflect")
        elif kind == "linear":
            self.value = self.op("Resize", self.value, "", [1.0, 1, 2, 2], mode="linear")
        else:
            self.value = self.op("Concat", self.value, self.value, axis=2)

    def save(self, path, layers):
        """The model outputs a map from the middle too, as feature pyramids do."""
        outputs = []
        for layer in layers:
            if min(self.shape[1:]) >= 8:
                getattr(self, layer)()
                outputs.append(self.value)
        kept = dict.fromkeys([outputs[len(outputs) // 2], outputs[-1]])
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.input_shape)],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in kept],
            self.weights,
        )
        opsets = [helper.make_opsetid("", 19)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
        return path


LAYERS = [
    *("conv", "same_conv", "max_pool", "average_pool", "residual", "activation"),
    *("split_and_concat", "upsample", "pad", "strided_slice"),
]
