"""The `local:` provider: a GGUF model, run by llama.cpp inside this process."""
