/** Where each worker starts. */

import { awaitOrders } from "./platform.js";
import { runRank } from "./rank.js";

awaitOrders(runRank);
