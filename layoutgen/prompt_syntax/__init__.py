"""Parse the prompt syntax of image tools: weights, options, regions and JSON prompts."""
