// block: tensors.md#tensors-and-training-in-typescript ts

store.load("model.safetensors");
const x = Tensor.randn([256, 4], device);
console.log(mseLoss(output.forward(relu(hidden.forward(x))), x.sum(1, true)).item() < 0.2); // true
