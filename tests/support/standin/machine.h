// The machine that the stand-in libraries pretend to be. Tests describe it in the environment:
//
//   STANDIN_GPUS     cards in PCI order, as "NAME,GIB,SM,SPEED[,TRAIT...];..."
//                    traits: mig (two instances), unified, lost, full, poolless, wide (132
//                    multiprocessors, not 1), alone (no link to another card)
//   STANDIN_VERSION  the driver's CUDA version, such as 13000
//   STANDIN_FAULT    stub, hang or crash
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace standin {

inline std::string setting(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : otherwise;
}

inline std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

struct Card {
  std::string name;
  uint64_t memory = 0;
  int sm = 0;
  int speed = 0;
  std::string traits;
  unsigned bus = 0;
  std::array<unsigned char, 16> id{};
  std::string prefix = "GPU-";
  std::vector<Card> instances;

  bool is(const char* trait) const { return traits.find(trait) != std::string::npos; }

  std::string uuid() const {
    std::string text = prefix;
    for (size_t i = 0; i < id.size(); ++i) {
      char digits[3];
      std::snprintf(digits, sizeof digits, "%02x", id[i]);
      text += (i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "") + std::string(digits);
    }
    return text;
  }
};

// Card N has bus 0x10 (N + 1) and a UUID that starts GPU-3f2N; its instances, MIG-3f2N01 and 02.
inline std::vector<Card> cards() {
  std::vector<Card> all;
  for (const std::string& text : split(setting("STANDIN_GPUS", "Stand-in GPU,16,90,1"), ';')) {
    const std::vector<std::string> fields = split(text, ',');
    Card card;
    card.name = fields.at(0);
    card.memory = std::stoull(fields.at(1)) << 30;
    card.sm = std::stoi(fields.at(2));
    card.speed = std::stoi(fields.at(3));
    card.traits = text.substr(card.name.size());
    card.bus = 0x10 * (all.size() + 1);
    card.id = {0x3f, static_cast<unsigned char>(0x20 + all.size())};
    for (unsigned char number = 1; card.is("mig") && number <= 2; ++number) {
      Card instance = card;
      instance.instances.clear();
      instance.prefix = "MIG-";
      instance.id[2] = number;
      instance.memory /= 2;
      card.instances.push_back(instance);
    }
    all.push_back(card);
  }
  return all;
}

}  // namespace standin
