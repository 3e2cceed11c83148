# Writes the files beside it: made-up trees, and what ape, phangorn and ConsensusClusterPlus say of
# them. Run in this folder: Rscript make.R
suppressMessages({library(ape); library(phangorn); library(ConsensusClusterPlus)})
set.seed(1)

# Fifteen trees, each one regrafting away from a reference.
reference <- rtree(24)
regrafted <- function(i) {
  root(rSPR(unroot(reference), moves = 1), if (i <= 11) "t1" else "t2", resolve.root = TRUE)
}
trees <- lapply(1:15, function(i) compute.brlen(regrafted(i)))
class(trees) <- "multiPhylo"
write.tree(compute.brlen(reference), "reference.nwk", digits = 3)
write.tree(trees, "trees.nwk", digits = 3)
trees <- read.tree("trees.nwk")
reference <- read.tree("reference.nwk")

by_clade <- function(tree, file, ...) {
  parts <- prop.part(tree)
  leaves <- sapply(parts, function(part) paste(attr(parts, "labels")[part], collapse = " "))
  write.csv(data.frame(leaves, ...), file, row.names = FALSE)
}
for (rooted in c(TRUE, FALSE)) {
  some <- if (rooted) trees else unroot(trees)
  majority <- consensus(some, p = 0.5, rooted = rooted)
  frequency <- prop.clades(majority, some, rooted = rooted) / length(some)
  by_clade(majority, if (rooted) "majority_rooted.csv" else "majority_unrooted.csv", frequency)
}
# phangorn 2.11 miscounts a node that holds the reference's last tip by one leaf. It is right once
# that tip hangs from each tree's root, which changes no split.
supported <- transferBootstrap(unroot(reference), root(unroot(trees), tail(reference$tip.label, 1)))
by_clade(supported, "transfer.csv", percent = supported$node.label)

# ConsensusClusterPlus draws its own subsamples, so their trees are kept as it makes them.
points <- matrix(rnorm(3 * 18), 18, dimnames = list(paste0("s", 1:18))) + 2 * diag(3)[rep(1:3, 6), ]
subsampled <- list()
average_linkage <- function(distances, k) {
  tree <- hclust(distances, "average")
  if (k == 2) subsampled[[length(subsampled) + 1]] <<- as.phylo(tree)
  cutree(tree, k)
}
pdf(NULL)
found <- ConsensusClusterPlus(dist(points), maxK = 4, reps = 25, pItem = 0.8,
                              clusterAlg = "average_linkage", seed = 1)
within <- calcICL(found)
class(subsampled) <- "multiPhylo"
write.tree(subsampled, "subsampled.nwk", digits = 7)
write.csv(do.call(rbind, lapply(2:4, function(k) {
  level <- found[[k]]
  cluster <- level$consensusClass
  items <- within$itemConsensus[within$itemConsensus$k == k, ]
  own <- match(paste(names(cluster), cluster), paste(items$item, items$cluster))
  clusters <- within$clusterConsensus[within$clusterConsensus[, "k"] == k, ]
  matrix <- signif(level$consensusMatrix, 7)
  colnames(matrix) <- names(cluster)
  data.frame(k, leaf = names(cluster), cluster, leaf_consensus = items$itemConsensus[own],
             cluster_consensus = clusters[match(cluster, clusters[, "cluster"]), 3], matrix)
})), "clusters.csv", row.names = FALSE)
