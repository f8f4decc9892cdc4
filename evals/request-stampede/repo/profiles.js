"use strict";

function createProfiles(fetchProfile) {
  const cache = new Map();
  return {
    async get(id) {
      if (!cache.has(id)) {
        cache.set(id, await fetchProfile(id));
      }
      return cache.get(id);
    },
    forget(id) {
      cache.delete(id);
    },
  };
}

module.exports = { createProfiles };
