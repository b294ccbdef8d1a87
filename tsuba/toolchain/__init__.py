"""The compilers that Tsuba calls, their pins, and the cache of what they gave."""
