#!/usr/bin/env bash
set -eux
grep -Eq '"type": *"module"' package.json
if grep -rE 'require\(|createRequire' bin lib; then exit 1; fi

copy=$(mktemp -d)/"with space"
cp -R . "$copy"
cd "$copy/templates"
[ "$(node ../bin/greet.js Ann fr)" = "Bonjour, Ann !" ]
[ "$(node ../bin/greet.js --version)" = 2.3.0 ]
script='import { greet, languages } from "../lib/index.js"; console.log(greet("Bo"), languages().join())'
[ "$(node --input-type=module -e "$script")" = "Hello, Bo! en,fr" ]
