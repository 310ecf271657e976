/** The address of this page's folder, under which the API is too. It may end in a proxy's prefix, then a namespace's. */
export const BASE_URL = new URL(".", location.href).href.slice(0, -1);

/** The same for the default namespace. */
export const SERVER_URL = BASE_URL.replace(/\/ns\/[a-z0-9_-]+$/, "");
