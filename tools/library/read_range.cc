// Prints part of a file in a vault that is not mounted. The password comes from standard input.
//
//   c++ -std=c++23 read_range.cc $(pkg-config --cflags --libs cipherfs) -o read_range
//   ./read_range VAULT KEY OFFSET LENGTH <password.txt

#include <cipherfs/vault.h>

#include <iostream>
#include <string>

int main(int argc, char** argv) try {
  if (argc != 5) {
    std::cerr << "Usage: read_range VAULT KEY OFFSET LENGTH\n";
    return 2;
  }
  std::string password;
  std::getline(std::cin, password);

  const libcipherfs::Vault vault(argv[1], password);
  std::string bytes(std::stoull(argv[4]), '\0');
  bytes.resize(vault.Open(argv[2]).Read(std::stoull(argv[3]), bytes));
  return std::cout << bytes << std::flush ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
