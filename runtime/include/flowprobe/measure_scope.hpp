// Runs a probe's closing text on every way out of its scope.
#pragma once

namespace fp::measure {

template <class Close>
class OnExit {
 public:
  OnExit(Close close) : close_(close) {}
  ~OnExit() { close_(); }
  OnExit(const OnExit&) = delete;
  OnExit& operator=(const OnExit&) = delete;

 private:
  Close close_;
};

}  // namespace fp::measure
