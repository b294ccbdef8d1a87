"""The parts of `tsuba.build`: back ends, the generated folder, and knowing when it is up to date."""
