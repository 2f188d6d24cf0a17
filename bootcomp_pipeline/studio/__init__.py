"""`bootcomp studio`: a Gradio page over the same code as the commands. Each tab is a module."""
