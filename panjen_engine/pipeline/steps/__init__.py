"""One function per rule. Each reads stored results, calls the engine, and writes its own."""
