'use strict';
const {configs} = require('./out/rigs/linters/node_modules/@eslint/js');

module.exports = [
  configs.recommended,
  {
    languageOptions: {sourceType: 'script'},
    // The page's scripts share one scope, whose names the type checker follows.
    rules: {'no-undef': 'off', 'no-unused-vars': ['error', {vars: 'local'}], 'eqeqeq': 'error', 'semi': 'error'},
  },
];
