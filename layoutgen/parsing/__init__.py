"""Parse captions into scenes, and instructions into entity graphs."""
