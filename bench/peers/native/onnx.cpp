// onnx MODEL evaluates a network of 5 inputs and 2 outputs on one thread, with both tensors bound beforehand.
#include <onnxruntime_cxx_api.h>

#include "peer.h"

int main(int count, char** args) {
  if (count != 2) return 2;
  Ort::Env env(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  Ort::Session session(env, args[1], options);

  float in[5], out[2];
  const int64_t inShape[] = {1, 5}, outShape[] = {1, 2};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto x = Ort::Value::CreateTensor(memory, in, 5, inShape, 2), y = Ort::Value::CreateTensor(memory, out, 2, outShape, 2);
  Ort::IoBinding binding(session);
  binding.BindInput("x", x);
  binding.BindOutput("y", y);
  const Ort::RunOptions run;
  serve<5, 2>(in, out, [&] { session.Run(run, binding); });
}
