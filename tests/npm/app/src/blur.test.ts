// block: npm.md#tsuba-in-an-npm-project ts 2
