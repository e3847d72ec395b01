const express = require("express");
const { ParseServer } = require("parse-server");

const port = Number(process.argv[2]);
const parse = new ParseServer({
  appId: "bench",
  masterKey: "master",
  restAPIKey: "rest",
  databaseURI: process.env.MONGO_URL,
  serverURL: `http://127.0.0.1:${port}/parse`,
  directAccess: true,
  logsFolder: null,
  logLevel: "error",
});

parse.start().then(() => {
  const server = express().disable("etag").use("/parse", parse.app).listen(port, "127.0.0.1");
  server.keepAliveTimeout = 600_000;
});
