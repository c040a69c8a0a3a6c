"""Opens an ONNX file as chaiNNer does and runs it, in whichever Python this is given to. It needs no torch.

python in_runtime.py MODEL INPUT.npy OUTPUT.npy
"""

import json
import sys

import numpy as np
import onnx
import onnxruntime

path, given, result = sys.argv[1:]
model = onnx.load(path)
onnx.checker.check_model(model)
session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
np.save(result, session.run(None, {"input": np.load(given)})[0])

# chaiNNer finds a model's scale by fixing the input's size and inferring the output's.
for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
    side.dim_value = 16
inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.output[0].type.tensor_type.shape.dim
shape = [side.dim_value for side in inferred[1:]]
print(json.dumps({"versions": [onnx.__version__, onnxruntime.__version__], "shape_for_16": shape}))
