const fs = require("fs");
const path = require("path");

const folder = path.join(__dirname, "..", "templates");

module.exports = {
  languages: () => fs.readdirSync(folder).map((file) => path.basename(file, ".txt")),
  template: (language) => fs.readFileSync(path.join(folder, `${language}.txt`), "utf8").trim(),
};
