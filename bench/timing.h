// How every benchmark here takes a time.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

template <class F>
double seconds_for(F&& f) {
  const auto start = std::chrono::steady_clock::now();
  f();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The median over rounds of about 20 ms each. timing.py does the same for the peers.
template <class F>
double seconds_per_call(F&& f, double budget) {
  int calls = 1;
  const auto round = [&] {
    return seconds_for([&] {
      for (int i = 0; i < calls; ++i) f();
    });
  };
  for (f(); round() < 0.02;) calls *= 2;
  std::vector<double> rounds;
  for (double spent = 0; spent < budget || rounds.size() < 3; spent += rounds.back())
    rounds.push_back(round());
  std::sort(rounds.begin(), rounds.end());
  return rounds[rounds.size() / 2] / calls;
}
