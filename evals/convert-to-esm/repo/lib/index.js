const { template } = require("./templates");

exports.greet = (name, language = "en") => template(language).replace("{name}", name);
exports.languages = require("./templates").languages;
