// block: language.md#the-kernel-language ts
