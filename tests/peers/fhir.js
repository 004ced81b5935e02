// Medplum's FHIR router over its in-memory repository. Usage: node fhir.js PORT
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import * as core from "@medplum/core";
import { readJson } from "@medplum/definitions";
import { FhirRouter, MemoryRepository } from "@medplum/fhir-router";

core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-types.json"));
core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-resources.json"));
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));

// The router leaves conditional references to its repository, and the in-memory one ignores them.
class Repository extends MemoryRepository {
  async updateResource(resource, options) {
    const reference = resource.subject?.reference;
    if (reference?.includes("?")) {
      const found = await this.searchResources(core.parseSearchRequest(reference));
      if (found.length !== 1) throw new core.OperationOutcomeError(core.preconditionFailed);
      resource = { ...resource, subject: core.createReference(found[0]) };
    }
    return super.updateResource(resource, options);
  }
}

const router = new FhirRouter();
const repository = new Repository();

createServer(async (request, response) => {
  const url = new URL(request.url, "http://127.0.0.1");
  const body = JSON.parse((await text(request)) || "{}");
  const query = Object.fromEntries(url.searchParams);
  const asked = { method: request.method, url: request.url, pathname: "", query, params: {}, body };
  const [outcome, resource] = await router.handleRequest(asked, repository);
  response.writeHead(core.getStatus(outcome), { "Content-Type": "application/fhir+json" });
  response.end(JSON.stringify(resource ?? outcome));
}).listen(process.argv[2], "127.0.0.1");
