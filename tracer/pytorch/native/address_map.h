/* A map from an address to a number that is not 0. It holds no reference to what lies at the address. */
#ifndef GS_ADDRESS_MAP_H
#define GS_ADDRESS_MAP_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const void *address;
    uint64_t value;
} address_entry;

typedef struct {
    address_entry *entries;
    size_t capacity, used;
} address_map;

/* 0 if it is not there. */
uint64_t address_map_get(const address_map *map, const void *address);

/* A value of 0 removes it. */
void address_map_set(address_map *map, const void *address, uint64_t value);

void address_map_clear(address_map *map);

#endif
