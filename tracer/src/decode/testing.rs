//! Runs calls through the real plans and the decoder.
