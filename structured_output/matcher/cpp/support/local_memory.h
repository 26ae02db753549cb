// Memory for containers that live as long as one call. Until it is used up, nothing is allocated.
#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

namespace matcher {

template <size_t kBytes>
class LocalMemory : public std::pmr::monotonic_buffer_resource {
 public:
  // NOLINTNEXTLINE(*-member-init): clearing the buffer would cost what it saves.
  LocalMemory() : monotonic_buffer_resource(&buffer_, kBytes) {}

 private:
  std::array<std::byte, kBytes> buffer_;
};

}  // namespace matcher
