"""What runs a model: transformers, llama.cpp, or a child process."""
