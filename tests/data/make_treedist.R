# Writes treedist.tsv: pairs of random trees, and TreeDist's clustering information distance.
#     Rscript tests/data/make_treedist.R > tests/data/treedist.tsv
# It was run with TreeDist 2.12.0.
suppressMessages({library(ape); library(TreeDist)})
set.seed(1)

swap_two <- function(tree) {
  two <- sample(Ntip(tree), 2)
  tree$tip.label[two] <- tree$tip.label[rev(two)]
  tree
}
drop_some <- function(tree) drop.tip(tree, sample(Ntip(tree), Ntip(tree) %/% 5))
text <- function(tree) {
  tree$edge.length <- NULL
  write.tree(tree)
}

cat("first\tsecond\tdistance\tnormalized\n")
for (n in c(6, 9, 17, 40, 70)) {
  a <- rtree(n)
  pairs <- list(
    list(a, rtree(n)),
    list(unroot(a), swap_two(a)),
    list(di2multi(a, 0.4), di2multi(rtree(n), 0.2)),
    list(drop_some(a), drop_some(swap_two(di2multi(a, 0.2))))
  )
  for (pair in pairs) {
    shared <- intersect(pair[[1]]$tip.label, pair[[2]]$tip.label)
    pruned <- lapply(pair, keep.tip, shared)
    values <- sapply(c(FALSE, TRUE), function(normalize) {
      ClusteringInfoDistance(pruned[[1]], pruned[[2]], normalize = normalize)
    })
    cat(paste(c(sapply(pair, text), sprintf("%.15g", values)), collapse = "\t"), "\n", sep = "")
  }
}
